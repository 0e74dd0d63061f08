-- The records that describe a source.

CREATE TYPE madpca._options AS (
    features      text[],
    exclude       text[],
    kinds         jsonb,     -- by column, the kind of each feature that is not a plain one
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
    keeps_rows    boolean,   -- the client holds all the rows in memory
    called        text,      -- the public function, whose hints may name only its own options
    progress      boolean    -- the client wants progress messages
);

-- A column of the user's relation. In the SQL fragments that relation is called t.
CREATE TYPE madpca._column AS (
    name         text,
    type         text,      -- as declared
    base_type    oid,       -- beneath any domains
    item_type    name,      -- of its values, or of an array's elements, if that is PostgreSQL's or pgvector's
    is_array     boolean,
    has_modifier boolean,   -- such as the length in vector(3)
    is_key       boolean,
    key_sql      text,      -- as a part of a group key
    key_type     text,
    collation_id oid        -- NULL for the default
);

-- A way to make numbers of a column: a row of kinds/table.sql.
CREATE TYPE madpca._kind AS (
    name       text,
    item_types name[],      -- of the columns that it takes
    layout     text,        -- columns for one number from each; array or vector for all from one
    is_plain   boolean,     -- the numbers are the column's own values. Any other kind must be asked for by name.
    is_default boolean,     -- it is used when no features are named
    undo_sql   text,        -- from a number back to the column's value, with %s for the number
    complete   regproc      -- takes a _feature, and returns it with its SQL
);

-- A column read as numbers. Its kind and all that follows are NULL if no kind takes the column.
CREATE TYPE madpca._feature AS (
    name           text,    -- of its column
    type           text,
    base_type      oid,
    item_type      name,
    has_modifier   boolean,
    kind           text,
    layout         text,
    is_default     boolean,
    value_sql      text,    -- as float8, or as an array of value_type
    value_type     text,
    bits           integer, -- how many of a number's bits are significant
    length_sql     text,    -- of an array or vector
    sparse_sql     text     -- for a sparse vector, its binary form
);

-- A relation, and the part that each of its columns plays.
CREATE TYPE madpca._source AS (
    relation     oid,
    name         text,      -- quoted and qualified
    caller_path  text,
    features     madpca._feature[],
    is_array     boolean,   -- the features are the elements of one column
    width        integer,
    groups       madpca._column[],
    weight       madpca._feature,
    from_sql     text,      -- the relation, or the definition of a simple view
    conditions   text[],    -- which rows to read
    tid_sql      text,      -- set when the rows can be read by page range
    tables       oid[],     -- whose pages those are
    is_parallel  boolean    -- parallel workers may read them
);

-- Numbers that differ by group, such as the means that fill gaps.
CREATE TYPE madpca._group_values AS (
    group_key  jsonb,
    center     float8[],
    unit       float8[],
    residual   float8[]   -- where gaps are filled: the mean less the center, or NULL for a feature with no values
);
