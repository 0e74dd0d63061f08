-- A job whose moments are summaries, the solutions that finish it, and the products to store, if there are any.
CREATE TYPE @extschema@._solved AS (job @extschema@._job, solutions float8[], products float8[]);
