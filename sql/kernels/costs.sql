-- How long a kernel takes for a plan, and how many processes are worth using.

CREATE OR REPLACE FUNCTION madpca._core_seconds(plan madpca._plan, kernel madpca._kernel) RETURNS float8
LANGUAGE sql STABLE
RETURN (plan).rows * (kernel).row_seconds
    -- A cursor's rows are stored, and then read again.
    + (plan).rows * CASE WHEN (plan).source.tid_sql IS NULL THEN 1e-9 * (150 + 10 * (plan).source.width) ELSE 0 END
    -- PostgreSQL turns numeric into float8 by way of text.
    + (plan).rows * 7e-8 * (plan).source.width / cardinality((plan).source.features)
        * (SELECT count(*) FROM unnest((plan).source.features) WHERE item_type IN ('numeric', 'money'))
    + (plan).group_count * (kernel).group_seconds;

-- A new process takes a few milliseconds to start, or 70 with NumPy.
CREATE OR REPLACE FUNCTION madpca._workers(plan madpca._plan, kernel madpca._kernel) RETURNS integer
LANGUAGE sql STABLE
RETURN 1 + CASE WHEN (plan).source.is_parallel THEN least(
    current_setting('max_parallel_workers_per_gather')::integer, current_setting('max_parallel_workers')::integer,
    -- In twos, because the planner sees no gain in a single worker.
    2 * floor(sqrt(madpca._core_seconds(plan, kernel) / (kernel).start_seconds))) ELSE 0 END;

-- Time on the clock. SQL cannot see the number of cores, so this counts on two.
CREATE OR REPLACE FUNCTION madpca._seconds(plan madpca._plan, kernel madpca._kernel) RETURNS float8
LANGUAGE sql STABLE
RETURN madpca._core_seconds(plan, kernel) / least(madpca._workers(plan, kernel), 2);
