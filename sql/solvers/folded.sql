-- The solver "covariance" on hundreds of features or more. Each step of the general way loops over the products
-- in PL/pgSQL, or converts or copies them, which takes longer than the scan. Here they stay bytes in NumPy's
-- hands, and SQL sees a summary and gives a recipe.

-- Only fit can do without the products in SQL.
CREATE OR REPLACE FUNCTION madpca._suits_folding(plan madpca._plan) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (plan).options.called = 'fit' AND (plan).source.width >= 256
    AND (plan).source.groups = '{}' AND (plan).options.weights IS NULL
    AND ((plan).kernel.in_client OR NOT madpca._in_plain_sql(plan) AND (plan).reader = 'pages');

-- Products in single precision take half the time. They cannot resolve the small end of a spectrum.
CREATE OR REPLACE FUNCTION madpca._folds_in_single(plan madpca._plan) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (plan).options.solver = 'folded' AND madpca._allows_single(plan.options)
    AND (plan).source.features[1].value_type = 'real' AND (plan).options.missing IS DISTINCT FROM 'mean'
    AND coalesce((plan).options.n_components <= (plan).source.width / 2, false);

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
    in_single CONSTANT boolean := madpca._folds_in_single(plan);
    blocks_sql CONSTANT text := (SELECT c.query FROM madpca._scans(plan) AS s, madpca._client_scan(s) AS c);
    calls CONSTANT text[] := ARRAY(
        SELECT format('SELECT * FROM madpca._fold_stripe($1, %s, %s, %L, %L)', s, plan.workers, in_single,
                      CASE WHEN (plan).options.progress THEN 1.0 / plan.workers END)
        FROM generate_series(0, plan.workers - 1) AS s);
BEGIN
    RETURN (SELECT folded FROM madpca._query((plan).source.caller_path, format(
        'SELECT madpca._numpy_merged(part) FROM (%s) AS stripes(part)', array_to_string(calls, ' UNION ALL ')),
        blocks_sql, plan.workers - 1) AS q(folded bytea));
END $$;

CREATE OR REPLACE FUNCTION madpca._read_folded(plan madpca._plan) RETURNS madpca._reading
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    folded CONSTANT bytea := madpca._folded_bytes(plan);
    summary float8[];
    moments madpca._moments[];
    products float8[];
BEGIN
    EXECUTE 'SELECT madpca._numpy_diagonal($1)' INTO summary USING folded;
    moments := madpca._checked_summaries(plan, ARRAY['{}'], summary);
    EXECUTE 'SELECT madpca._numpy_literal($1)::float8[]' INTO products USING folded;
    RETURN ROW(moments, products, folded, NULL)::madpca._reading;
END $$;

CREATE OR REPLACE FUNCTION madpca._solve_folded(
    plan madpca._plan, options madpca._options, moments madpca._moments[], held bytea, rows_cursor refcursor)
RETURNS madpca._solved
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    solved madpca._solved;
BEGIN
    EXECUTE 'SELECT madpca._numpy_solve_folded($1, $2)'
    INTO solved.solutions USING held, madpca._recipe_json(moments[1], options);
    RETURN solved;
END $$;

-- The client folds the rows itself, or else fetches what the server folds.
CREATE OR REPLACE FUNCTION madpca._brief_folded(plan madpca._plan) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE WHEN (plan).kernel.in_client
    THEN madpca._brief_covariance(plan) || jsonb_build_object('in_single', madpca._folds_in_single(plan))
    ELSE jsonb_build_object('query', format('SELECT madpca._folded_bytes(%s)', madpca._literal(plan))) END;
