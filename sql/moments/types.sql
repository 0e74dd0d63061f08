-- The moments of some rows of one group. Their mean is anchor + shift, which holds more digits than one float.
CREATE TYPE madpca._moments AS (
    group_key     jsonb,
    n             float8,     -- the rows used, or the sum of their weights
    rows_used     bigint,
    rows_dropped  bigint,
    anchor        float8[],
    shift         float8[],
    products      float8[],   -- sums of centred products, as a lower triangle
    gaps          float8[],   -- missing values per feature, then of the weight; Infinity marks an infinite value
    is_diagonal   boolean     -- products holds only each feature's sum of squares
);

-- Everything decided before the scan.
CREATE TYPE madpca._plan AS (
    source       madpca._source,
    options      madpca._options,
    widths       integer[],   -- several when groups have arrays of different lengths
    method       text,
    rows         float8,      -- estimates
    group_count  float8,
    seconds      float8,
    workers      integer,     -- processes that read at once
    fill         madpca._group_values[]
);

-- A method's SQL, in three levels: rows, a chunk of rows, and a range of chunks.
CREATE TYPE madpca._kernel AS (
    rows_sql        text,     -- a subquery, read as r
    row_types       text[],   -- its column definitions, after the group keys
    chunk_select    text,     -- aggregates a chunk of r; read as c
    group_by        text,
    range_select    text,     -- aggregates c into _moments
    range_join      text,
    range_group_by  text
);

-- One feature's deviations in a chunk.
CREATE TYPE madpca._chunk_column AS (deviations float8[], total float8, squares float8);
