-- A job, and the solutions that finish it.
CREATE TYPE @extschema@._solved AS (job @extschema@._job, solutions float8[]);
