-- What only a superuser can create. Built-in types only, so these outlive an ordinary role's reinstall.
-- The PL/Python functions never call back into the database: that is not safe in a parallel worker.

CREATE OR REPLACE FUNCTION @extschema@._array_bytes(anyarray) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';

CREATE OR REPLACE FUNCTION @extschema@._numpy_fold(state bytea, block bytea, weighted boolean) RETURNS bytea
LANGUAGE plpython3u IMMUTABLE PARALLEL SAFE AS $$
@load moments@
return SD["fold_block"](state, block, weighted)
$$;

CREATE OR REPLACE FUNCTION @extschema@._numpy_unpack(state bytea) RETURNS float8[]
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
@load moments@
return SD["state_to_vector"](state).tolist()
$$;

CREATE OR REPLACE AGGREGATE @extschema@._numpy_moments(block bytea, weighted boolean) (
    SFUNC = @extschema@._numpy_fold, STYPE = bytea, FINALFUNC = @extschema@._numpy_unpack, PARALLEL = SAFE
);

CREATE OR REPLACE FUNCTION @extschema@._numpy_solve(problems bytea) RETURNS float8[]
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
@load spectrum@
return SD["solve_problems"](problems).tolist()
$$;

COMMENT ON FUNCTION @extschema@._numpy_solve(bytea) IS '@numpy_checksum@';
