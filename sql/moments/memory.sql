-- How memory_mb is shared out. The constants are fitted to the peaks of the server's processes.

-- Results travel in one array, and PostgreSQL caps a value at 1 GB.
CREATE OR REPLACE FUNCTION madpca._allowed_mb(options madpca._options) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN least((options).memory_mb, 4096);

-- What is left once a process has loaded madpca's functions, the catalogs and NumPy.
CREATE OR REPLACE FUNCTION madpca._data_mb(options madpca._options) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN greatest(8, madpca._allowed_mb(options) - 48);

-- The end of a refusal.
CREATE OR REPLACE FUNCTION madpca._allowance(options madpca._options) RETURNS text
LANGUAGE sql STABLE
RETURN format('%s MB are allowed (%s for data)', madpca._allowed_mb(options), madpca._data_mb(options));

-- What each group takes whatever the solver: its key, its vectors of means and scales, and their copies.
CREATE OR REPLACE FUNCTION madpca._summary_mb(plan madpca._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
-- The client's groups come back to the server, which parses their keys again.
RETURN (CASE WHEN NOT (plan).options.solved_in_server THEN 3800 ELSE 2800 END + 340.0 * (plan).source.width) / 2 ^ 20;

-- The given bytes for each entry of a covariance matrix, and for each entry of its components.
CREATE OR REPLACE FUNCTION madpca._matrices_mb(plan madpca._plan, per_covariance integer, per_loading integer)
RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (plan).source.width / 2 ^ 20
    * (per_covariance * (plan).source.width
       + per_loading * least((plan).options.n_components, (plan).source.width));

-- The copies of one group's moments, eigenproblem and components that exist at once.
CREATE OR REPLACE FUNCTION madpca._group_mb(plan madpca._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN madpca._summary_mb(plan) + madpca._matrices_mb(plan, 42, 28)
    -- The means that fill gaps are written into the text of the queries.
    + CASE WHEN (plan).fills_gaps THEN 1200.0 * ((plan).source.width + 1) / 2 ^ 20 ELSE 0 END;

-- What only the group in hand takes. The solver's workspace is free again before the components are copied.
CREATE OR REPLACE FUNCTION madpca._solving_mb(plan madpca._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (plan).options.called = 'moments' THEN madpca._matrices_mb(plan, 90, 0)  -- it returns two squares
            -- Only a plain fit keeps its matrix as bytes between the scan and the solver.
            WHEN (plan).options.solved_in_server IS NOT FALSE
                AND ((plan).options.weights IS NOT NULL OR (plan).options.called = 'update')
                THEN madpca._matrices_mb(plan, 82, -16)
            WHEN (plan).options.solved_in_server IS NOT FALSE THEN madpca._matrices_mb(plan, 48, -16)
            WHEN (plan).options.weights IS NULL
                AND ((plan).kernel.in_client OR (plan).source.features[1].layout = 'vector')
                THEN madpca._matrices_mb(plan, 12, 0)  -- these scans make the fewest copies
            ELSE madpca._matrices_mb(plan, 32, -16) END;

CREATE OR REPLACE FUNCTION madpca._most_groups(plan madpca._plan) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN greatest(0, floor((madpca._data_mb(plan.options) - madpca._solving_mb(plan)) / madpca._group_mb(plan)));

-- Why the covariance matrices do not fit in memory, or NULL if they do.
CREATE OR REPLACE FUNCTION madpca._why_too_large(plan madpca._plan) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (plan).group_count > madpca._most_groups(plan) THEN format(
    '%s with %s features need about %s MB, but %s',
    CASE WHEN (plan).group_count > 1 THEN (plan).group_count || ' groups' ELSE 'the moments of a table' END,
    (plan).source.width, ceil((plan).group_count * madpca._group_mb(plan) + madpca._solving_mb(plan)),
    madpca._allowance(plan.options)) END;

-- Does nothing if there is no reason.
CREATE OR REPLACE FUNCTION madpca._refuse_size(options madpca._options, reason text) RETURNS void
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE program_limit_exceeded USING MESSAGE = reason, HINT = concat_ws(' ', 'Use fewer features or groups.',
        madpca._if_offered(options, 'memory_mb', 'You can raise memory_mb, up to 4096.'),
        madpca._if_offered(options, 'solver', 'The solvers gram and randomized need no covariance matrix.'));
END $$;

-- Stops a call that has met more groups than its plan foresaw, and than fit.
CREATE OR REPLACE FUNCTION madpca._check_groups(plan madpca._plan, met bigint) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF met > madpca._most_groups(plan) THEN
        PERFORM madpca._refuse_size(plan.options, format(
            'at least %s groups with %s features need more than %s MB, but %s',
            met, (plan).source.width, madpca._data_mb(plan.options), madpca._allowance(plan.options)));
    END IF;
END $$;

-- Each worker loads the code, plans the scan of every partition, and may hold sums for every group.
CREATE OR REPLACE FUNCTION madpca._most_processes(plan madpca._plan, more_mb float8 DEFAULT 0) RETURNS integer
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leader_mb CONSTANT float8 := plan.group_count * (madpca._summary_mb(plan) + madpca._matrices_mb(plan, 42, 0));
    worker_mb CONSTANT float8 := 64 + more_mb + coalesce(cardinality((plan).source.tables), 0) * 0.1
        + leader_mb * CASE WHEN (plan).kernel.chunk_form = 'bytes' THEN 0.35 ELSE 0.7 END;
BEGIN
    RETURN 1 + greatest(0, floor((madpca._data_mb(plan.options) - leader_mb) / worker_mb));
END $$;

-- A stripe's moments stay in memory until the scan ends. They are an eighth of what a group takes in all.
CREATE OR REPLACE FUNCTION madpca._most_stripes(plan madpca._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN floor(madpca._data_mb((plan).options) / 4 / ((plan).group_count * madpca._group_mb(plan) / 8));

-- The memory for the rows and the hash tables of each process that scans.
CREATE OR REPLACE FUNCTION madpca._scan_mb(plan madpca._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (madpca._data_mb(plan.options) - 32 * ((plan).workers - 1)) / (plan).workers;

-- A scan has several sorts, hash tables and stores of rows at once. Each goes to disk beyond this size.
CREATE OR REPLACE FUNCTION madpca._work_mem(plan madpca._plan) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN floor(1024 * least(64, madpca._scan_mb(plan) / 8))::integer::text || 'kB';
