-- What only a superuser can create. Built-in types only, so these outlive an ordinary role's reinstall.
-- Calling back into the database is not safe in a parallel query, so the one function that does is UNSAFE.
-- Large results are returned as .data, since a list of them would take four times the memory.

CREATE OR REPLACE FUNCTION madpca._array_bytes(anyarray) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';

CREATE OR REPLACE FUNCTION madpca._numpy_fold(state bytea, block bytea, weighted boolean) RETURNS bytea
LANGUAGE plpython3u IMMUTABLE PARALLEL SAFE AS $$
@load moments@
return SD["fold_block"](state, block, weighted)
$$;

CREATE OR REPLACE FUNCTION madpca._numpy_unpack(state bytea) RETURNS float8[]
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
return memoryview(state).cast("d")
$$;

CREATE OR REPLACE AGGREGATE madpca._numpy_moments(block bytea, weighted boolean) (
    SFUNC = madpca._numpy_fold, STYPE = bytea, FINALFUNC = madpca._numpy_unpack, PARALLEL = SAFE
);

CREATE OR REPLACE FUNCTION madpca._numpy_solve(problems bytea) RETURNS float8[]
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
@load spectrum@
return SD["solve_flat"](SD["read_array"](problems)).data
$$;

-- Adds a block to moments that it keeps in the session, since an aggregate would copy them for each block.
-- With no block, it returns them and starts afresh.
CREATE OR REPLACE FUNCTION madpca._numpy_running(block bytea, in_single boolean) RETURNS bytea
LANGUAGE plpython3u VOLATILE PARALLEL SAFE AS $$
@load moments@
total = SD.pop("running", None)
if block is None:
    return total and SD["to_vector"](total).tobytes()
SD["running"] = SD["add_rows"](total, SD["unpack"](block), False, in_single, SD["fill_of"](block))
$$;

CREATE OR REPLACE FUNCTION madpca._numpy_merge_two(a bytea, b bytea) RETURNS bytea
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
@load moments@
return SD["merge_vectors"](a, b)
$$;

CREATE OR REPLACE AGGREGATE madpca._numpy_merged(bytea) (
    SFUNC = madpca._numpy_merge_two, STYPE = bytea, PARALLEL = SAFE
);

CREATE OR REPLACE FUNCTION madpca._numpy_diagonal(folded bytea) RETURNS float8[]
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
@load moments@
return SD["to_summary"](folded).tolist()
$$;

CREATE OR REPLACE FUNCTION madpca._numpy_literal(folded bytea) RETURNS text
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
@load moments@
return SD["to_literal"](SD["from_vector"](folded).products)
$$;

CREATE OR REPLACE FUNCTION madpca._numpy_solve_folded(folded bytea, recipe json) RETURNS float8[]
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
@load moments wide spectrum@
total = SD["from_vector"](folded)
return SD["solve_flat"](SD["to_problem"](total.n, total.products, SD["Recipe"](recipe))).data
$$;

-- A packed block as plain float64 values, row after row.
CREATE OR REPLACE FUNCTION madpca._numpy_cells(block bytea) RETURNS bytea
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
@load moments@
return SD["to_cells"](block)
$$;

CREATE OR REPLACE FUNCTION madpca._numpy_summarize(state bytea, block bytea, layout json) RETURNS bytea
LANGUAGE plpython3u IMMUTABLE PARALLEL SAFE AS $$
@load wide@
return SD["summarize"](state, block, SD["Layout"].parse(layout))
$$;

CREATE OR REPLACE FUNCTION madpca._numpy_summary(state bytea) RETURNS float8[]
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
@load wide@
return SD["summary_vector"](state).tolist()
$$;

CREATE OR REPLACE FUNCTION madpca._numpy_solve_rows(block bytea, layout json, recipe json) RETURNS float8[]
LANGUAGE plpython3u IMMUTABLE STRICT PARALLEL SAFE AS $$
@load wide spectrum@
parsed = SD["Recipe"](recipe)
return SD["solve_rows"](SD["standardize"](block, SD["Layout"].parse(layout), parsed), parsed.wanted).data
$$;

-- It asks for the blocks itself, or its vectors would be copied in and out for each one.
CREATE OR REPLACE FUNCTION madpca._numpy_randomized(
    next_block_sql text, layout json, recipe json, settings json,
    OUT solution float8[], OUT reached float8, OUT passes integer)
LANGUAGE plpython3u VOLATILE STRICT PARALLEL UNSAFE AS $$
@load wide@
def read():
    return iter(lambda: plpy.execute(next_block_sql)[0]["block"], None)
solution, reached, passes = SD["solve_randomized"](read, SD["Layout"].parse(layout), SD["Recipe"](recipe), settings)
return solution.data, reached, passes
$$;

COMMENT ON FUNCTION madpca._numpy_solve(bytea) IS '@numpy_checksum@';
