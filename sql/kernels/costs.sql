-- What each method costs, in seconds of one core, fitted to benchmarks/ on float8 columns.

CREATE OR REPLACE FUNCTION madpca._row_seconds(method text, width float8, is_paged boolean) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 1e-9 * (CASE method
    WHEN 'aggregates' THEN 100 + 25 * width + CASE WHEN width <= 56 THEN 5.3 ELSE 7.5 END * width * width
    WHEN 'blocks' THEN 150 + 70 * width + 2.2 * width * width
    WHEN 'inner_product' THEN 2000 + 60 * width + 0.06 * width * width
    WHEN 'numpy' THEN 50 + 10 * width + 0.015 * width * width
    WHEN 'client' THEN 80 + 20 * width + 0.015 * width * width
END + CASE WHEN is_paged THEN 0 ELSE 150 + 10 * width END);

-- For each group, in each chunk that holds it.
CREATE OR REPLACE FUNCTION madpca._group_seconds(method text, width float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 1e-9 * (CASE method WHEN 'aggregates' THEN 3e4 WHEN 'blocks' THEN 1e6 ELSE 2e5 END + 200 * width * width);

-- What multiplies the blocks of this plan's source: inner_product, cube, or NULL if nothing can.
CREATE OR REPLACE FUNCTION madpca._block_product(plan madpca._plan) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN (plan).source.features[1].layout = 'vector' AND (plan).source.weight.name IS NULL
        AND madpca._allows_single(plan.options) AND madpca._has_vector_blocks() THEN 'inner_product'
    WHEN madpca._extension_schema('cube') IS NOT NULL THEN 'cube' END;

CREATE OR REPLACE FUNCTION madpca._core_seconds(plan madpca._plan, method text) RETURNS float8
LANGUAGE sql STABLE
RETURN (plan).rows * madpca._row_seconds(
        CASE WHEN method <> 'blocks' THEN method
             -- Where blocks cannot run it then costs more than aggregates, so auto passes it over.
             ELSE replace(coalesce(madpca._block_product(plan), 'aggregates'), 'cube', 'blocks') END,
        (plan).source.width, (plan).source.tid_sql IS NOT NULL)
    -- PostgreSQL turns numeric into float8 by way of text.
    + (plan).rows * 7e-8 * (plan).source.width / cardinality((plan).source.features)
        * (SELECT count(*) FROM unnest((plan).source.features) WHERE item_type IN ('numeric', 'money'))
    + (plan).group_count * madpca._group_seconds(method, (plan).source.width);

-- The processes worth using. A new one takes a few milliseconds to start, or 70 with NumPy.
CREATE OR REPLACE FUNCTION madpca._workers(plan madpca._plan, method text) RETURNS integer
LANGUAGE sql STABLE
RETURN 1 + CASE WHEN (plan).source.is_parallel THEN least(
    current_setting('max_parallel_workers_per_gather')::integer, current_setting('max_parallel_workers')::integer,
    -- In twos, because the planner sees no gain in a single worker.
    2 * floor(sqrt(madpca._core_seconds(plan, method) / CASE method WHEN 'numpy' THEN 0.17 ELSE 0.03 END)))
        ELSE 0 END;

-- Time on the clock. SQL cannot see the number of cores, so this counts on two.
CREATE OR REPLACE FUNCTION madpca._seconds(plan madpca._plan, method text) RETURNS float8
LANGUAGE sql STABLE
RETURN madpca._core_seconds(plan, method) / least(madpca._workers(plan, method), 2);
