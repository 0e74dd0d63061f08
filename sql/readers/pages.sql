-- The reader "pages": chunks are ranges of pages, and stripes of them are read in parallel.

-- The estimate of the rows may be stale, so memory is bounded by what a page can hold.
CREATE OR REPLACE FUNCTION madpca._most_per_page(plan madpca._plan) RETURNS float8
LANGUAGE sql STABLE
RETURN current_setting('block_size')::float8 * coalesce((plan).options.sample, 1)
    / (28 + CASE WHEN (plan).source.is_array THEN 18 ELSE 2 * (plan).source.width END);

CREATE OR REPLACE FUNCTION madpca._chunk_pages(plan madpca._plan) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    page_counts CONSTANT bigint[] := madpca._page_counts((plan).source.tables);
    -- A page range covers every partition.
    tables CONSTANT integer := greatest(1, cardinality(array_remove(page_counts, 0::bigint)));
    pages CONSTANT float8 := greatest(1, (SELECT sum(n) FROM unnest(page_counts) AS n));
BEGIN
    RETURN greatest(1, least(
        madpca._chunk_rows(plan) / greatest(plan.rows / pages, 0.01),
        madpca._rows_in_memory(plan) / madpca._most_per_page(plan)) / tables);
END $$;

-- Each page range visits every partition. That takes quadratic time where a few large ones lie among many small
-- ones, and too much memory where a page of each is more than a chunk may hold.
CREATE OR REPLACE FUNCTION madpca._suits_ranges(plan madpca._plan) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Four visits that find nothing cost less than reading one page.
    visits_per_page CONSTANT integer := 4;
    free_visits CONSTANT integer := 10000;
BEGIN
    RETURN (
        SELECT (max(n) / madpca._chunk_pages(plan) + 1) * count(*) <= visits_per_page * sum(n) + free_visits
            AND (count(*) FILTER (WHERE n > 0) - 1) * madpca._most_per_page(plan) <= madpca._rows_in_memory(plan)
        FROM unnest(madpca._page_counts((plan).source.tables)) AS n);
END $$;

-- The chunks of chunk_pages pages each whose first pages are generate_series(series_sql).
CREATE OR REPLACE FUNCTION madpca._page_chunks(
    plan madpca._plan, anchors madpca._group_values[], chunk_pages bigint, series_sql text) RETURNS madpca._chunks
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql madpca._kernel_sql;
BEGIN
    plan.source.conditions := (plan).source.conditions
        || madpca._page_range_sql((plan).source.tid_sql, 'chunk.page', 'chunk.page + ' || chunk_pages);
    sql := madpca._write_kernel(plan, anchors);
    RETURN ROW(sql.range_select, format(
        '(SELECT c.* FROM pg_catalog.generate_series(%s) AS chunk(page), LATERAL (%s OFFSET 0) c) c%s', series_sql,
        madpca._chunk_sql(plan.source, sql, sql.rows_sql || ' r'), sql.range_clauses), NULL)::madpca._chunks;
END $$;

CREATE OR REPLACE FUNCTION madpca._scan_pages(
    plan madpca._plan, anchors madpca._group_values[]) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chunk_pages CONSTANT bigint := madpca._chunk_pages(plan);
    chunks CONSTANT bigint := madpca._last_page((plan).source.tables) / chunk_pages + 1;
    -- Enough stripes to even out the workers and to show progress, but each must be worth its merge and its plan.
    stripe_seconds CONSTANT float8 := (plan).kernel.stripe_seconds + 4 * plan.group_count * (plan).kernel.group_seconds
        + 4 * (cardinality((plan).source.tables) - 1) * (1e-4 + 1e-5 * (plan).source.width);
    stripes CONSTANT integer := least(chunks, 100,
        greatest(plan.workers, least(plan.seconds / stripe_seconds, madpca._most_stripes(plan))));
    calls CONSTANT text[] := ARRAY(
        SELECT format('SELECT m, m.group_key FROM madpca._scan_range($1, %s, %s, %L) AS m',
            chunks * s / stripes * chunk_pages, chunks * (s + 1) / stripes * chunk_pages - 1,
            CASE WHEN (plan).options.progress THEN 1.0 / stripes END)
        FROM generate_series(0, stripes - 1) AS s);
    query CONSTANT text := format('SELECT madpca._merge(m) FROM (%s) AS stripes GROUP BY group_key LIMIT %s',
                                  array_to_string(calls, ' UNION ALL '), madpca._most_groups(plan) + 1);
    range_sql CONSTANT text := madpca._range_sql(plan.source,
        madpca._page_chunks(plan, anchors, chunk_pages, format('$1, $2, %s::bigint', chunk_pages)));
    parts madpca._moments[];
BEGIN
    parts := ARRAY(SELECT q.m FROM madpca._query(
        (plan).source.caller_path, query, range_sql, least(plan.workers, stripes) - 1) AS q(m madpca._moments));
    PERFORM madpca._check_groups(plan, cardinality(parts));
    RETURN madpca._merge_groups(plan.source, parts);
END $$;
