-- How memory_mb is shared out. The constants are fitted to the peaks of the server's processes.

-- Results travel in one array, and PostgreSQL caps a value at 1 GB.
CREATE OR REPLACE FUNCTION @extschema@._allowed_mb(options @extschema@._options) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN least((options).memory_mb, 4096);

-- What is left once a process has loaded madpca's functions, the catalogs and NumPy.
CREATE OR REPLACE FUNCTION @extschema@._data_mb(options @extschema@._options) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN greatest(8, @extschema@._allowed_mb(options) - 48);

-- The end of a refusal.
CREATE OR REPLACE FUNCTION @extschema@._allowance(options @extschema@._options) RETURNS text
LANGUAGE sql STABLE
RETURN format('%s MB are allowed (%s for data)', @extschema@._allowed_mb(options), @extschema@._data_mb(options));

-- What each group takes whatever the solver: its key, its vectors of means and scales, and their copies.
CREATE OR REPLACE FUNCTION @extschema@._summary_mb(plan @extschema@._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
-- The client's groups come back to the server, which parses their keys again.
RETURN (CASE WHEN NOT (plan).options.solved_in_server THEN 3800 ELSE 2800 END + 340.0 * (plan).source.width) / 2 ^ 20;

-- The given bytes for each entry of a covariance matrix, and for each entry of its components.
CREATE OR REPLACE FUNCTION @extschema@._matrices_mb(plan @extschema@._plan, per_covariance integer, per_loading integer)
RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (plan).source.width / 2 ^ 20
    * (per_covariance * (plan).source.width
       + per_loading * least((plan).options.n_components, (plan).source.width));

-- The copies of one group's moments, eigenproblem and components that exist at once.
CREATE OR REPLACE FUNCTION @extschema@._group_mb(plan @extschema@._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN @extschema@._summary_mb(plan) + @extschema@._matrices_mb(plan, 42, 28)
    -- The means that fill gaps are written into the text of the queries.
    + CASE (plan).options.missing WHEN 'mean' THEN 1200.0 * ((plan).source.width + 1) / 2 ^ 20 ELSE 0 END;

-- What only the group in hand takes. The solver's workspace is free again before the components are copied.
CREATE OR REPLACE FUNCTION @extschema@._solving_mb(plan @extschema@._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (plan).options.called = 'moments' THEN @extschema@._matrices_mb(plan, 90, 0)  -- it returns two squares
            WHEN (plan).options.solved_in_server IS NOT FALSE THEN @extschema@._matrices_mb(plan, 48, -16)
            WHEN (plan).options.weights IS NULL
                AND ((plan).options.method = 'client' OR (plan).source.features[1].kind = 'vector')
                THEN @extschema@._matrices_mb(plan, 12, 0)  -- these scans make the fewest copies
            ELSE @extschema@._matrices_mb(plan, 32, -16) END;

CREATE OR REPLACE FUNCTION @extschema@._most_groups(plan @extschema@._plan) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN greatest(0, floor((@extschema@._data_mb(plan.options) - @extschema@._solving_mb(plan)) / @extschema@._group_mb(plan)));

-- Why the covariance matrices do not fit in memory, or NULL if they do.
CREATE OR REPLACE FUNCTION @extschema@._why_too_large(plan @extschema@._plan) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (plan).group_count > @extschema@._most_groups(plan) THEN format(
    '%s with %s features need about %s MB, but %s',
    CASE WHEN (plan).group_count > 1 THEN (plan).group_count || ' groups' ELSE 'the moments of a table' END,
    (plan).source.width, ceil((plan).group_count * @extschema@._group_mb(plan) + @extschema@._solving_mb(plan)),
    @extschema@._allowance(plan.options)) END;

CREATE OR REPLACE FUNCTION @extschema@._memory_hint(options @extschema@._options) RETURNS text
LANGUAGE sql STABLE
RETURN concat_ws(' ', 'Use fewer features or groups.',
    @extschema@._if_offered(options, 'memory_mb', 'You can raise memory_mb, up to 4096.'),
    @extschema@._if_offered(options, 'solver', 'The solvers gram and randomized need no covariance matrix.'));

CREATE OR REPLACE FUNCTION @extschema@._check_memory(plan @extschema@._plan) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reason CONSTANT text := @extschema@._why_too_large(plan);
BEGIN
    IF reason IS NOT NULL THEN
        RAISE program_limit_exceeded USING MESSAGE = reason, HINT = @extschema@._memory_hint(plan.options);
    END IF;
END $$;

-- Stops a call that has met more groups than its plan foresaw, and than fit.
CREATE OR REPLACE FUNCTION @extschema@._check_groups(plan @extschema@._plan, met bigint) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF met > @extschema@._most_groups(plan) THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('at least %s groups with %s features need more than %s MB, but %s',
                met, (plan).source.width, @extschema@._data_mb(plan.options), @extschema@._allowance(plan.options)),
            HINT = @extschema@._memory_hint(plan.options);
    END IF;
END $$;

-- Each worker loads the code, plans the scan of every partition, and may hold sums for every group.
CREATE OR REPLACE FUNCTION @extschema@._most_processes(plan @extschema@._plan) RETURNS integer
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leader_mb CONSTANT float8 := plan.group_count * (@extschema@._summary_mb(plan) + @extschema@._matrices_mb(plan, 42, 0));
    worker_mb CONSTANT float8 := 64 + coalesce(cardinality((plan).source.tables), 0) * 0.1
        + leader_mb * CASE WHEN plan.method IN ('numpy', 'client') THEN 0.35 ELSE 0.7 END;
BEGIN
    RETURN 1 + greatest(0, floor((@extschema@._data_mb(plan.options) - leader_mb) / worker_mb));
END $$;

-- A stripe's moments stay in memory until the scan ends. They are an eighth of what a group takes in all.
CREATE OR REPLACE FUNCTION @extschema@._most_stripes(plan @extschema@._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN floor(@extschema@._data_mb((plan).options) / 4 / ((plan).group_count * @extschema@._group_mb(plan) / 8));

-- The memory for the rows and the hash tables of each process that scans.
CREATE OR REPLACE FUNCTION @extschema@._scan_mb(plan @extschema@._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN (@extschema@._data_mb(plan.options) - 32 * ((plan).workers - 1)) / (plan).workers;

-- A scan has several sorts, hash tables and stores of rows at once. Each goes to disk beyond this size.
CREATE OR REPLACE FUNCTION @extschema@._work_mem(plan @extschema@._plan) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN floor(1024 * least(64, @extschema@._scan_mb(plan) / 8))::integer::text || 'kB';
