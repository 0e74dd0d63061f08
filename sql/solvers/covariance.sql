-- The solver "covariance": a kernel computes the moments, and their matrix is decomposed. It has two variants.
-- "folded" has a file of its own. In "svd" the client keeps the rows as it reads them, and decomposes those.

CREATE OR REPLACE FUNCTION madpca._assess_covariance(plan madpca._plan) RETURNS madpca._verdict
LANGUAGE sql STABLE
RETURN ROW(
    -- If it was asked for, planning its moments refuses, with better advice.
    CASE (plan).options.solver WHEN 'auto' THEN madpca._why_too_large(plan) END,
    -- Up to here a covariance matrix is cheap, and worth having for update and refit.
    (plan).source.width <= 1000)::madpca._verdict;

CREATE OR REPLACE FUNCTION madpca._prepare_covariance(plan madpca._plan) RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM madpca._check_solvable((plan).source.width, plan.options, (plan).options.solved_in_server);
    plan := madpca._plan_moments(plan);
    IF (plan).options.keeps_rows AND (plan).source.groups = '{}' THEN
        plan.options.solver := 'svd';
    ELSIF (plan).options.called = 'fit'  -- only fit can do without the products in SQL
        AND (plan).source.width >= 256 AND (plan).source.groups = '{}' AND (plan).options.weights IS NULL
        AND ((plan).kernel.in_client OR NOT madpca._in_plain_sql(plan) AND plan.reader = 'pages')
    THEN
        plan.options.solver := 'folded';
        -- Products in single precision take half the time. They cannot resolve the small end of a spectrum.
        plan.kernel.in_single := madpca._allows_single(plan.options) AND NOT plan.fills_gaps
            AND (plan).source.features[1].value_type = 'real'
            AND coalesce((plan).options.n_components <= (plan).source.width / 2, false);
    ELSE
        plan.options.solver := 'covariance';
        -- Unless it stays bytes, a worker's matrix leaves PL/Python as a list of objects.
        plan.workers := least(plan.workers, madpca._most_processes(
            plan, CASE WHEN NOT madpca._in_plain_sql(plan) THEN madpca._matrices_mb(plan, 48, 0) ELSE 0 END));
    END IF;
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION madpca._read_covariance(plan madpca._plan) RETURNS madpca._reading
LANGUAGE sql STABLE
RETURN ROW(madpca._compute_moments(plan), NULL, NULL, NULL)::madpca._reading;

CREATE OR REPLACE FUNCTION madpca._solve_covariance(
    plan madpca._plan, options madpca._options, moments madpca._moments[], held bytea, rows_cursor refcursor)
RETURNS madpca._solved
LANGUAGE sql STABLE
RETURN ROW(madpca._solve(madpca._problems(moments, options)), NULL, NULL)::madpca._solved;

-- It may open cursors, which are planned as the client's other scans are.
CREATE OR REPLACE FUNCTION madpca._brief_covariance(plan madpca._plan) RETURNS jsonb
LANGUAGE sql STABLE SET jit = off SET enable_tidscan = on
RETURN jsonb_build_object(
    'scans', (SELECT jsonb_agg(c) FROM madpca._scans(plan) AS s, madpca._client_scan(s) AS c),
    'rows', (plan).rows, 'in_single', (plan).kernel.in_single,
    'most_connections', CASE WHEN (plan).source.is_parallel THEN madpca._most_processes(plan) ELSE 1 END);

CREATE OR REPLACE FUNCTION madpca._pose_problems(moments madpca._moments[], options madpca._options) RETURNS bytea
LANGUAGE sql STABLE
RETURN array_send(madpca._problems(moments, options));
