-- Private functions pin search_path, so that nobody can plant objects for them. The user's relations
-- need the user's path, though: names are looked up there, and a view's functions may rely on it.
-- So generated SQL qualifies every function whose built-in form is not an exact match for its arguments.

CREATE OR REPLACE FUNCTION madpca._caller_path() RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN current_setting('search_path');

-- STABLE, so all the queries of one call see one snapshot. JIT only slows our long expressions down.
-- workers can lower the number of parallel workers.
CREATE OR REPLACE FUNCTION madpca._query(
    caller_path text, query text, argument text DEFAULT NULL, workers integer DEFAULT NULL) RETURNS SETOF record
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    allowed CONSTANT text := current_setting('max_parallel_workers_per_gather');
BEGIN
    PERFORM set_config('max_parallel_workers_per_gather', least(workers, allowed::integer)::text, true);
    PERFORM set_config('search_path', caller_path, true);
    RETURN QUERY EXECUTE query USING argument;
    PERFORM pg_catalog.set_config('max_parallel_workers_per_gather', allowed, true);
END $$;

-- Runs a statement that writes, and returns its row count.
CREATE OR REPLACE FUNCTION madpca._execute(
    caller_path text, statement text, fits madpca._fits[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    written bigint;
BEGIN
    PERFORM set_config('search_path', caller_path, true);
    EXECUTE statement USING fits;
    GET DIAGNOSTICS written = ROW_COUNT;
    RETURN written;
END $$;

-- The planner's top node. VOLATILE only because EXPLAIN is not allowed elsewhere.
CREATE OR REPLACE FUNCTION madpca._explain(caller_path text, query text) RETURNS jsonb
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off
SET parallel_setup_cost = 1e100 AS $$
DECLARE
    result json;
BEGIN
    PERFORM set_config('search_path', caller_path, true);
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO result;
    RETURN result::pg_catalog.jsonb -> 0 -> 'Plan';
END $$;
