-- One pass over the source: feeds a method's kernel with chunks, in parallel where they are page ranges.

CREATE OR REPLACE FUNCTION madpca._report_progress(share float8) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE INFO USING MESSAGE = share, ERRCODE = '01P99';
END $$;

-- Not pinned: it runs in workers, which inherit the caller's path and may not set one. The cost makes a
-- UNION ALL of calls a Parallel Append. Joins with per-group numbers are always best hashed.
CREATE OR REPLACE FUNCTION madpca._scan_range(query text, first bigint, last bigint, share float8)
RETURNS SETOF madpca._moments
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1e9 ROWS 1
SET enable_seqscan = off SET enable_tidscan = on SET enable_nestloop = off SET enable_mergejoin = off
SET enable_sort = off SET enable_memoize = off SET jit = off AS $$
BEGIN
    RETURN QUERY EXECUTE query USING first, last;
    PERFORM madpca._report_progress(share);
END $$;

CREATE OR REPLACE FUNCTION madpca._range_sql(kernel madpca._kernel, chunks_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format('SELECT (m).* FROM %s q', madpca._fenced(ARRAY[(kernel).range_select || ' AS m'],
    concat(chunks_sql, ' c', (kernel).range_join, (kernel).range_group_by)));

CREATE OR REPLACE FUNCTION madpca._scan_pages(
    plan madpca._plan, anchors madpca._group_values[]) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chunk_pages CONSTANT bigint := madpca._chunk_pages(plan);
    chunks CONSTANT bigint := madpca._last_page((plan).source.tables) / chunk_pages + 1;
    kernel CONSTANT madpca._kernel := madpca._kernel_of(
        madpca._for_one_chunk(plan, chunk_pages), anchors);
    -- Enough stripes to even out the workers and to show progress, but each must be worth its merge and its plan.
    stripe_seconds CONSTANT float8 := CASE plan.method WHEN 'numpy' THEN 0.008 ELSE 0.06 END
        + 4 * plan.group_count * madpca._group_seconds(plan.method, (plan).source.width)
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
    range_sql CONSTANT text := madpca._range_sql(kernel,
        madpca._page_chunks_sql(kernel, format('$1, $2, %s::bigint', chunk_pages)));
    parts madpca._moments[];
BEGIN
    parts := ARRAY(SELECT q.m FROM madpca._query(
        (plan).source.caller_path, query, range_sql, least(plan.workers, stripes) - 1) AS q(m madpca._moments));
    PERFORM madpca._check_groups(plan, cardinality(parts));
    RETURN madpca._merge_groups(plan.source, parts);
END $$;

CREATE OR REPLACE FUNCTION madpca._scan_cursor(
    plan madpca._plan, anchors madpca._group_values[]) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chunks_per_batch CONSTANT integer := 32;
    batch_rows CONSTANT bigint := chunks_per_batch * madpca._chunk_rows(plan);
    kernel CONSTANT madpca._kernel := madpca._kernel_of(plan, anchors);
    rows_cursor refcursor := madpca._open_rows(plan, kernel);
    range_sql CONSTANT text := madpca._range_sql(kernel,
        madpca._cursor_chunks_sql(plan, kernel, rows_cursor));
    query CONSTANT text := format('SELECT m FROM madpca._scan_range($1, 1, %s, %L) AS m LIMIT %s',
        chunks_per_batch, CASE WHEN (plan).options.progress THEN batch_rows / greatest(plan.rows, 1) END,
        madpca._most_groups(plan) + 1);
    parts madpca._moments[] := '{}';
    batch madpca._moments[];
    merged_count integer := 0;
BEGIN
    LOOP
        batch := ARRAY(SELECT q.m FROM madpca._query((plan).source.caller_path, query, range_sql, 0)
                       AS q(m madpca._moments));
        PERFORM madpca._check_groups(plan, cardinality(batch));
        parts := parts || batch;
        EXIT WHEN (SELECT coalesce(sum(rows_used + rows_dropped), 0) FROM unnest(batch)) < batch_rows;
        IF cardinality(parts) > 2 * merged_count THEN
            parts := madpca._merge_groups(plan.source, parts);
            merged_count := cardinality(parts);
            PERFORM madpca._check_groups(plan, merged_count);
        END IF;
    END LOOP;
    CLOSE rows_cursor;
    RETURN madpca._merge_groups(plan.source, parts);
END $$;

CREATE OR REPLACE FUNCTION madpca._kernel_of(plan madpca._plan, anchors madpca._group_values[])
RETURNS madpca._kernel
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN anchors IS NULL THEN madpca._numpy_kernel(plan)
                ELSE madpca._sums_kernel(plan, anchors) END;
END $$;

-- The methods that add up plain sums need anchors; NumPy finds its own.
CREATE OR REPLACE FUNCTION madpca._scan(plan madpca._plan, anchors madpca._group_values[])
RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET work_mem = '4MB' SET hash_mem_multiplier = 1 AS $$
BEGIN
    PERFORM set_config('work_mem', madpca._work_mem(plan), true);
    RETURN CASE WHEN madpca._is_paged(plan)
        THEN madpca._scan_pages(plan, anchors) ELSE madpca._scan_cursor(plan, anchors) END;
END $$;

CREATE OR REPLACE FUNCTION madpca._scan_by_method(plan madpca._plan) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE plan.method WHEN 'numpy' THEN madpca._scan(plan, NULL)
        ELSE madpca._anchored_moments(plan) END;
END $$;

-- One plan per array length, each with the means that fill its gaps.
CREATE OR REPLACE FUNCTION madpca._scans(plan madpca._plan) RETURNS SETOF madpca._plan
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scan madpca._plan;
    source madpca._source;
    width integer;
BEGIN
    FOREACH width IN ARRAY plan.widths LOOP
        source := plan.source;
        source.width := width;
        IF cardinality(plan.widths) > 1 THEN
            source.conditions := source.conditions || format(
                'coalesce(nullif(pg_catalog.cardinality(%s), 0), %s) = %s',
                source.features[1].value_sql, plan.widths[1], width);
        END IF;
        scan := plan;
        scan.source := source;
        IF (plan).options.missing = 'mean' THEN
            scan.fill := madpca._column_means(source);
        END IF;
        RETURN NEXT scan;
    END LOOP;
END $$;
