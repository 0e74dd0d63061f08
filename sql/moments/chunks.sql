-- Cuts the source into chunks: page ranges where it has pages, else a cursor's batches.
-- Chunks bound the memory, and the rounding error of plain sums, which grows with the number of terms.

-- Beyond this width one aggregate per pair is slow to plan, and no faster than tiles.
CREATE OR REPLACE FUNCTION madpca._is_pairwise(plan madpca._plan) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (plan).method = 'aggregates' AND (plan).source.width <= 56;

-- Methods that hold a chunk in memory would get a few rows of each of many groups, so those are sorted.
CREATE OR REPLACE FUNCTION madpca._is_sorted(plan madpca._plan) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (plan).group_count > 200 AND NOT madpca._is_pairwise(plan);

CREATE OR REPLACE FUNCTION madpca._is_paged(plan madpca._plan) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (plan).source.tid_sql IS NOT NULL AND NOT madpca._is_sorted(plan);

-- A chunk exists several times over as it is built, copied and centred. Plain SQL makes the most copies.
CREATE OR REPLACE FUNCTION madpca._rows_in_memory(plan madpca._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN madpca._scan_mb(plan) * 2 ^ 20 / ((plan).source.width + 4)
    / CASE WHEN (plan).method IN ('numpy', 'client') OR (plan).source.features[1].layout = 'vector' THEN 64 ELSE 112 END;

CREATE OR REPLACE FUNCTION madpca._chunk_rows(plan madpca._plan) RETURNS integer
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := (plan).source.width;
    for_groups CONSTANT float8 := CASE WHEN madpca._is_sorted(plan) THEN 16384 ELSE 1000 * plan.group_count END;
BEGIN
    RETURN greatest(1, least(262144, madpca._rows_in_memory(plan), greatest(for_groups, CASE
        WHEN madpca._is_pairwise(plan) THEN 8192
        WHEN plan.method IN ('aggregates', 'blocks') THEN 3200
        -- Small enough for the CPU's cache, until copying the matrix costs more than that saves.
        ELSE greatest(65536 / (width + 4), 6 * width) END)));
END $$;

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

-- The plan with its rows cut down to the chunk that starts at page "page".
CREATE OR REPLACE FUNCTION madpca._for_one_chunk(plan madpca._plan, chunk_pages bigint)
RETURNS madpca._plan
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source madpca._source := plan.source;
BEGIN
    source.conditions := source.conditions
        || madpca._page_range_sql(source.tid_sql, 'chunk.page', 'chunk.page + ' || chunk_pages);
    plan.source := source;
    RETURN plan;
END $$;

-- The output of chunk_select for the chunks whose first pages are generate_series(series_sql).
CREATE OR REPLACE FUNCTION madpca._page_chunks_sql(kernel madpca._kernel, series_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format('(SELECT c.* FROM pg_catalog.generate_series(%s) AS chunk(page),
    LATERAL (%s FROM %s r %s OFFSET 0) c)', series_sql, (kernel).chunk_select, (kernel).rows_sql, (kernel).group_by);

-- Not pinned, because the cursor runs the user's view.
CREATE OR REPLACE FUNCTION madpca._fetch(statement text) RETURNS SETOF record
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN QUERY EXECUTE statement;
END $$;

CREATE OR REPLACE FUNCTION madpca._open_rows(plan madpca._plan, kernel madpca._kernel)
RETURNS refcursor
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET cursor_tuple_fraction = 1
SET synchronize_seqscans = off AS $$
DECLARE
    query CONSTANT text := concat('SELECT * FROM ', kernel.rows_sql, ' r',
        CASE WHEN madpca._is_sorted(plan) THEN replace(kernel.group_by, 'GROUP', 'ORDER') END);
    rows_cursor refcursor;
BEGIN
    PERFORM set_config('search_path', (plan).source.caller_path, true);
    OPEN rows_cursor NO SCROLL FOR EXECUTE query;
    RETURN rows_cursor;
END $$;

-- The output of chunk_select for the cursor's next chunks, numbered from $1 to $2.
CREATE OR REPLACE FUNCTION madpca._cursor_chunks_sql(
    plan madpca._plan, kernel madpca._kernel, rows_cursor refcursor) RETURNS text
LANGUAGE sql STABLE
-- Mentioning the chunk's number makes the function run again for each one.
RETURN format('(SELECT c.* FROM pg_catalog.generate_series($1::bigint, $2::bigint) AS chunk(number),
    LATERAL (%s FROM madpca._fetch(CASE WHEN chunk.number > 0 THEN %L END) AS r(%s) %s
             HAVING pg_catalog.count(*) > 0 OFFSET 0) c)',
    (kernel).chunk_select, format('FETCH %s FROM %I', madpca._chunk_rows(plan), rows_cursor::text),
    madpca._commas(ARRAY(SELECT format('k%s %s', ordinality, key_type)
                              FROM unnest((plan).source.groups) WITH ORDINALITY) || (kernel).row_types),
    (kernel).group_by);
