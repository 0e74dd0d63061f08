-- A job, and what the pipeline answers when it stops.

-- The groups' moments and solutions travel beside it, since PL/pgSQL copies a record at each call.
CREATE TYPE madpca._job AS (
    task        text,     -- fit, update, refit, moments or pca_train
    name        text,     -- of the model
    source      text,     -- a relation, or for refit a model
    given       jsonb,    -- the options
    replace     boolean,
    stores      boolean,
    has_client  boolean,  -- Python made the call, and can read and solve
    step        text,     -- the next one: announce, read, check, solve, judge or store
    plan        madpca._plan,
    model       madpca._models
);

CREATE TYPE madpca._turn AS (
    work      jsonb,  -- its field "do" is read, wait, solve or nothing
    job       bytea,  -- these two are for the client to hand back
    moments   bytea,
    problems  bytea,  -- from the solver's pose
    model     madpca._models,  -- these two are the result of a job that stores nothing
    fits      madpca._fits[]
);
