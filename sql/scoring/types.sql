-- The records of the scorer.

CREATE TYPE madpca._apply_options AS (
    keep text[], n_components integer, layout text, diagnostics boolean, alpha float8, in_order boolean, features text[]
);

-- A row of _fit_numbers.
CREATE TYPE madpca._numbers AS (
    width integer, k integer, fills boolean, mean float8[], scale float8[], center float8[], residual float8[],
    gap float8[], components float8[], std_devs float8[], divisors float8[]
);

-- A way to multiply rows by the components: a row of multipliers/table.sql.
CREATE TYPE madpca._multiplier AS (
    name         text,
    suits        boolean,
    numbers      text,      -- constants in the query; arrays from a join, as m; or folded, with scales and divisors
    is_single    boolean,   -- it works in single precision
    needs_arrays boolean,   -- it reads its input from the array r.z, or backwards from r.s
    deviations   regproc,   -- takes a _scorer, and returns the _level of the rows to multiply
    product      regproc    -- takes the _scorer, a _level and forward or backward, and returns the next _level
);

-- A request for a query. _scorer_for fills it in, and _scored answers it.
CREATE TYPE madpca._scorer AS (
    model        madpca._models,
    source       madpca._source,
    task         text,      -- check, scores, diagnostics, ranking, residuals or inverse
    carried      text[],    -- expressions over the source t, which come out as r.c1, r.c2, ...
    alpha        float8,
    fits_sql     text,      -- a FROM item with the rows of _fits, each with the model's options
    is_view      boolean,
    fence        text,      -- as _fenced takes it
    steps        madpca._options,  -- the options that the query is written for
    width        integer,   -- the most of any group
    k            integer,
    sizes_differ boolean,   -- the groups differ in width or in k
    is_ragged    boolean,   -- the query allows for that
    may_grow     boolean,   -- it is a view that follows the model to more than k components
    has_constants boolean,  -- the numbers are written into the query
    has_slow_rows boolean,  -- it is a view that may meet rows that it was not written for
    as_arrays    boolean,   -- a level holds its terms in one array
    multiplier   madpca._multiplier,
    fit          madpca._fits  -- the one whose numbers are constants
);

CREATE TYPE madpca._expression AS (name text, sql text);

-- An expression for each feature or component. If they differ only in their number, the template has # for it.
CREATE TYPE madpca._series AS (items text[], template text);

-- A FROM item r, the columns that the next level must pass on, and the values so far.
CREATE TYPE madpca._level AS (from_sql text, passed madpca._expression[], terms madpca._series);

-- One sum of products, and the select list of the weights that it reads from m.
CREATE TYPE madpca._joined_sum AS (sum_sql text, weights text[]);

-- The scorer's answer: a FROM item r, and the results over it.
CREATE TYPE madpca._results AS (from_sql text, columns madpca._expression[]);
