-- A model that lacks only its eigenproblems' solutions. fit, update and refit each make one.
CREATE TYPE madpca._job AS (model madpca._models, moments madpca._moments[], replace boolean);

-- A job, the solutions that finish it, and the products to store if its moments are only summaries.
CREATE TYPE madpca._solved AS (job madpca._job, solutions float8[], products float8[]);
