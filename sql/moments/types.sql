-- Moments, and the plan for computing them.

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

-- The mean of each feature in some rows of one group: center + residual, or a NULL residual if it has no values.
CREATE TYPE madpca._means AS (group_key jsonb, center float8[], residual float8[], weights float8[]);

-- A way to turn chunks of rows into moments: a row of kernels/table.sql.
CREATE TYPE madpca._kernel AS (
    name            text,
    method          text,     -- what users call it
    write_sql       regproc,  -- takes a plan and anchors, and returns a _kernel_sql
    suits           boolean,  -- it can take the plan's source and options
    is_installed    boolean,
    how_to_enable   text,     -- what its method still lacks
    chunk_form      text,     -- stream if it holds no rows, else arrays or bytes
    chunk_rows      integer,
    anchors         text,     -- own if it finds them itself; else it is given centers, or units as well
    in_single       boolean,  -- its products are in single precision
    in_client       boolean,
    row_seconds     float8,
    group_seconds   float8,   -- for each group, in each chunk that holds it
    start_seconds   float8,   -- the work that is worth starting two more processes for
    stripe_seconds  float8    -- the work that is worth a stripe of its own
);

-- Everything decided before the scan.
CREATE TYPE madpca._plan AS (
    source       madpca._source,
    options      madpca._options,
    widths       integer[],   -- several when groups have arrays of different lengths
    kernel       madpca._kernel,  -- until one is chosen, one of the method that was asked for
    reader       text,        -- pages, cursor, citus or postgres_fdw
    rows         float8,      -- estimates
    group_count  float8,
    seconds      float8,
    workers      integer,     -- processes that read at once
    fills_gaps   boolean,
    fill         madpca._group_values[]  -- the means that fill them
);
