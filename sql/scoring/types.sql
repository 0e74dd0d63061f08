CREATE TYPE madpca._apply_options AS (
    keep text[], n_components integer, layout text, diagnostics boolean, alpha float8
);

-- How generated SQL reaches a model's numbers: as constants, or through a join with its groups, as m.
CREATE TYPE madpca._model_sql AS (
    width       integer,     -- the most of any group
    k           integer,
    is_ragged   boolean,     -- groups may differ in width or in k
    is_cut      boolean,     -- a group may have fewer than k scores
    may_grow    boolean,     -- or, in a view, more
    vector_length integer,   -- NULL if the groups differ in it
    join_sql    text,        -- empty with constants
    numbers_sql text,        -- in the view of an ungrouped model, a subquery of its numbers
    carried     text[],      -- the columns of m that later levels of the query need
    means       text[],
    centers     text[],      -- each subtracts its center, as in x || centers[j]
    fills_sql   text,        -- whether a row with a missing value gets scores; NULL if it never does
    gaps        text[],      -- the deviations that stand for missing values
    scales      text[],
    has_no_tiny boolean,     -- no product of deviations and loadings can underflow
    components  float8[],    -- NULL with a join
    std_devs    text[],      -- of the components
    divisors    text[],      -- which whiten the scores
    is_folded   boolean,     -- the weights take care of the scales and the divisors
    is_looped   boolean,     -- too many products to spell out
    as_arrays   boolean,     -- too many values for one select list
    single      madpca._fits   -- the one fit, if pgvector multiplies by it in single precision
);

-- A FROM item r, the columns that the next level must pass on, and expressions for the values so far.
CREATE TYPE madpca._level AS (from_sql text, passed text[], terms text[]);

-- A query's FROM item r, with the columns c1.. that it carries and the flag ok, and expressions over it.
CREATE TYPE madpca._projection AS (
    from_sql      text,
    standardized  text[],
    scores        text[],    -- not whitened
    residuals     text[]     -- in the units of standardized
);
