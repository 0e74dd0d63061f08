-- A model that lacks only its eigenproblems' solutions. fit, update and refit each make one.
CREATE TYPE @extschema@._job AS (model @extschema@._models, moments @extschema@._moments[], replace boolean);
