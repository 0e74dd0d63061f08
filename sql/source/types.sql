CREATE TYPE madpca._options AS (
    features      text[],
    exclude       text[],
    n_components  integer,
    variance      float8,
    center        boolean,
    scale         boolean,
    whiten        boolean,
    ddof          integer,
    missing       text,      -- NULL drops incomplete rows, but no more than half of them
    group_by      text[],
    weights       text,
    sample        float8,
    seed          bigint,
    method        text,
    solver        text,
    extra_passes  integer,
    single_precision boolean,  -- NULL allows it too
    tolerance     float8,    -- in a plan the accuracy to keep to, if any; in a model the accuracy that it has
    column_bits   integer[], -- the significant bits of each feature column
    memory_mb     integer,
    solved_in_server boolean,
    called        text,      -- the public function, whose hints may name only its own options
    progress      boolean    -- the client wants progress messages
);

-- A column of the user's relation. In the SQL fragments that relation is called t.
CREATE TYPE madpca._column AS (
    name       text,
    type       text,      -- as declared
    kind       text,      -- number, boolean, array, vector or other
    is_key     boolean,
    value_sql  text,      -- as float8, or as an array of value_type
    value_type text,
    key_sql    text,      -- as a part of a group key
    key_type   text,
    base_type  oid,       -- beneath any domains
    collation_id oid      -- NULL for the default
);

-- A relation, and the part that each of its columns plays.
CREATE TYPE madpca._source AS (
    relation     oid,
    name         text,      -- quoted and qualified
    caller_path  text,
    features     madpca._column[],
    is_array     boolean,   -- the features are the elements of one column
    width        integer,
    groups       madpca._column[],
    weight       madpca._column,
    from_sql     text,      -- the relation, or the definition of a simple view
    conditions   text[],    -- which rows to read
    tid_sql      text,      -- set when the rows can be read by page range
    tables       oid[],     -- whose pages those are
    is_parallel  boolean,   -- parallel workers may read them
    engine       text       -- citus or postgres_fdw, when the shards compute their own moments
);

-- Numbers that differ by group, such as the means that fill gaps.
CREATE TYPE madpca._group_values AS (
    group_key  jsonb,
    center     float8[],
    unit       float8[],
    residual   float8[]   -- where gaps are filled: the mean less the center, or NULL for a feature with no values
);
