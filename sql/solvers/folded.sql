-- The solver "covariance" on hundreds of features or more. Each step of the general way loops over the products
-- in PL/pgSQL, or converts or copies them, which takes longer than the scan. Here they stay bytes in NumPy's
-- hands, and SQL sees a summary and gives a recipe.

-- One stripe's moments, as the bytes of their vector. Not pinned, and costly, for the reasons of _scan_range.
-- The running moments live in this process, so none of its queries may go to a worker.
CREATE OR REPLACE FUNCTION madpca._fold_stripe(
    query text, stripe integer, stripes integer, in_single boolean, share float8) RETURNS SETOF bytea
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1e9 ROWS 1 SET enable_seqscan = off SET enable_tidscan = on SET jit = off
SET max_parallel_workers_per_gather = 0 AS $$
BEGIN
    EXECUTE 'SELECT madpca._numpy_running(NULL, NULL)';  -- drops what a cancelled scan left
    EXECUTE 'SELECT pg_catalog.count(madpca._numpy_running(block, $3)) FROM (' OPERATOR(pg_catalog.||) query
        OPERATOR(pg_catalog.||) ') AS blocks' USING stripe, stripes, in_single;
    RETURN QUERY EXECUTE 'SELECT madpca._numpy_running(NULL, NULL)';
    PERFORM madpca._report_progress(share);
END $$;

-- The moments of all the rows, as the bytes of their vector. NULL if there are no rows.
CREATE OR REPLACE FUNCTION madpca._folded_bytes(plan madpca._plan) RETURNS bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET work_mem = '1GB' AS $$
DECLARE
    blocks_sql CONSTANT text := (SELECT c.query FROM madpca._scans(plan) AS s, madpca._client_scan(s) AS c);
    calls CONSTANT text[] := ARRAY(
        SELECT format('SELECT * FROM madpca._fold_stripe($1, %s, %s, %L, %L)', s, plan.workers, (plan).kernel.in_single,
                      CASE WHEN (plan).options.progress THEN 1.0 / plan.workers END)
        FROM generate_series(0, plan.workers - 1) AS s);
BEGIN
    RETURN (SELECT folded FROM madpca._query((plan).source.caller_path, format(
        'SELECT madpca._numpy_merged(part) FROM (%s) AS stripes(part)', array_to_string(calls, ' UNION ALL ')),
        blocks_sql, plan.workers - 1) AS q(folded bytea));
END $$;

CREATE OR REPLACE FUNCTION madpca._read_folded(plan madpca._plan, OUT reading madpca._reading)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    summary float8[];
BEGIN
    reading.held := madpca._folded_bytes(plan);
    EXECUTE 'SELECT madpca._numpy_diagonal($1)' INTO summary USING reading.held;
    reading.moments := madpca._moments_from_vectors(plan, ARRAY['{}'], NULL, summary, are_summaries => true);
    EXECUTE 'SELECT madpca._numpy_literal($1)::float8[]' INTO reading.products USING reading.held;
END $$;

CREATE OR REPLACE FUNCTION madpca._solve_folded(
    plan madpca._plan, options madpca._options, moments madpca._moments[], held bytea, rows_cursor refcursor,
    OUT solved madpca._solved)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE 'SELECT madpca._numpy_solve_folded($1, $2)'
    INTO solved.solutions USING held, madpca._recipe_json(moments[1], options);
END $$;

-- The client folds the rows itself, or else fetches what the server folds.
CREATE OR REPLACE FUNCTION madpca._brief_folded(plan madpca._plan) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE WHEN (plan).kernel.in_client THEN madpca._brief_covariance(plan)
    ELSE jsonb_build_object('query', format('SELECT madpca._folded_bytes(%s)', madpca._literal(plan))) END;
