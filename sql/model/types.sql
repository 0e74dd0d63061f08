-- A model that lacks only its eigenproblems' solutions. fit, update and refit each make one.
CREATE TYPE @extschema@._job AS (model @extschema@._models, moments @extschema@._moments[], replace boolean);

-- A job, the solutions that finish it, and the products to store if its moments are only summaries.
CREATE TYPE @extschema@._solved AS (job @extschema@._job, solutions float8[], products float8[]);
