-- What a solver is, and what its functions hand back.

CREATE TYPE madpca._solver AS (
    name        text,
    stored_as   text,     -- the solver that a model records
    worker      text,     -- the class in madpca/fitting/workers.py that does the client's share
    is_variant  boolean,  -- users cannot ask for it, but another solver's prepare can hand over to it
    is_wide     boolean,  -- it forms no covariance matrix, and a client solves only if the method is client
    summarizes  boolean,  -- SQL sees only the diagonal of its moments, so whoever solves must also read
    iterates    boolean,  -- it takes extra_passes, and knows its accuracy only at its end
    assess      regproc,  -- (plan) gives a _verdict
    prepare     regproc,  -- (plan) gives the plan with its method
    read        regproc,  -- (plan) gives a _reading
    solve       regproc,  -- (plan, options, moments, held, rows_cursor) gives _solved
    brief       regproc,  -- (plan) gives the JSON that the client needs to read
    pose        regproc   -- (moments, options) gives the bytes that the client needs to solve
);

-- Why a solver cannot take a plan, if so; and whether no later one in the table would do better.
CREATE TYPE madpca._verdict AS (obstacle text, is_best boolean);

CREATE TYPE madpca._reading AS (
    moments      madpca._moments[],  -- checked, and one for each group
    products     float8[],           -- to store, from a solver that has them but shows only their diagonal
    held         bytea,              -- the solver keeps these two for solving
    rows_cursor  refcursor
);

-- A solver that iterates also gives the tolerance that it reached, and the passes that it took.
CREATE TYPE madpca._solved AS (solutions float8[], reached float8, passes integer);

-- How rows are packed into blocks. This type and the next reach madpca/kernels/wide.py as JSON.
CREATE TYPE madpca._row_layout AS (width integer, is_weighted boolean, is_sparse boolean, fills_gaps boolean);

-- How a group's rows become z, where z'z is the matrix to decompose.
CREATE TYPE madpca._recipe AS (
    wanted     integer,   -- vectors
    divisor    float8,
    centers    boolean,
    mean       float8[],
    residual   float8[],  -- what rounding took from the mean
    scale      float8[],
    diagonal   float8[],  -- of z'z
    is_graded  boolean
);
