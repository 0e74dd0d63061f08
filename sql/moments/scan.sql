-- One pass over the source: feeds a method's kernel with chunks, in parallel where they are page ranges.

CREATE OR REPLACE FUNCTION @extschema@._report_progress(share float8) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE INFO USING MESSAGE = share, ERRCODE = '01P99';
END $$;

-- Not pinned: it runs in workers, which inherit the caller's path and may not set one. The cost makes a
-- UNION ALL of calls a Parallel Append. Joins with per-group numbers are always best hashed.
CREATE OR REPLACE FUNCTION @extschema@._scan_range(query text, first bigint, last bigint, share float8)
RETURNS SETOF @extschema@._moments
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1e9 ROWS 1
SET enable_seqscan = off SET enable_tidscan = on SET enable_nestloop = off SET enable_mergejoin = off
SET enable_sort = off SET enable_memoize = off SET jit = off AS $$
BEGIN
    RETURN QUERY EXECUTE query USING first, last;
    PERFORM @extschema@._report_progress(share);
END $$;

CREATE OR REPLACE FUNCTION @extschema@._range_sql(kernel @extschema@._kernel, chunks_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format('SELECT (m).* FROM %s q', @extschema@._fenced(ARRAY[(kernel).range_select || ' AS m'],
    concat(chunks_sql, ' c', (kernel).range_join, (kernel).range_group_by)));

CREATE OR REPLACE FUNCTION @extschema@._scan_pages(
    plan @extschema@._plan, anchors @extschema@._group_values[]) RETURNS @extschema@._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chunk_pages CONSTANT bigint := @extschema@._chunk_pages(plan);
    chunks CONSTANT bigint := @extschema@._last_page((plan).source.tables) / chunk_pages + 1;
    kernel CONSTANT @extschema@._kernel := @extschema@._kernel_of(
        @extschema@._for_one_chunk(plan, chunk_pages), anchors);
    -- Enough stripes to even out the workers and to show progress, but each must be worth its merge and its plan.
    stripe_seconds CONSTANT float8 := CASE plan.method WHEN 'numpy' THEN 0.008 ELSE 0.06 END
        + 4 * plan.group_count * @extschema@._group_seconds(plan.method, (plan).source.width)
        + 4 * (cardinality((plan).source.tables) - 1) * (1e-4 + 1e-5 * (plan).source.width);
    stripes CONSTANT integer := least(chunks, 100,
        greatest(plan.workers, least(plan.seconds / stripe_seconds, @extschema@._most_stripes(plan))));
    calls CONSTANT text[] := ARRAY(
        SELECT format('SELECT m, m.group_key FROM @extschema@._scan_range($1, %s, %s, %L) AS m',
            chunks * s / stripes * chunk_pages, chunks * (s + 1) / stripes * chunk_pages - 1,
            CASE WHEN (plan).options.progress THEN 1.0 / stripes END)
        FROM generate_series(0, stripes - 1) AS s);
    query CONSTANT text := format('SELECT @extschema@._merge(m) FROM (%s) AS stripes GROUP BY group_key LIMIT %s',
                                  array_to_string(calls, ' UNION ALL '), @extschema@._most_groups(plan) + 1);
    range_sql CONSTANT text := @extschema@._range_sql(kernel,
        @extschema@._page_chunks_sql(kernel, format('$1, $2, %s::bigint', chunk_pages)));
    parts @extschema@._moments[];
BEGIN
    parts := ARRAY(SELECT q.m FROM @extschema@._query(
        (plan).source.caller_path, query, range_sql, least(plan.workers, stripes) - 1) AS q(m @extschema@._moments));
    PERFORM @extschema@._check_groups(plan, cardinality(parts));
    RETURN @extschema@._merge_groups(plan.source, parts);
END $$;

CREATE OR REPLACE FUNCTION @extschema@._scan_cursor(
    plan @extschema@._plan, anchors @extschema@._group_values[]) RETURNS @extschema@._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chunks_per_batch CONSTANT integer := 32;
    batch_rows CONSTANT bigint := chunks_per_batch * @extschema@._chunk_rows(plan);
    kernel CONSTANT @extschema@._kernel := @extschema@._kernel_of(plan, anchors);
    rows_cursor refcursor := @extschema@._open_rows(plan, kernel);
    range_sql CONSTANT text := @extschema@._range_sql(kernel,
        @extschema@._cursor_chunks_sql(plan, kernel, rows_cursor));
    query CONSTANT text := format('SELECT m FROM @extschema@._scan_range($1, 1, %s, %L) AS m LIMIT %s',
        chunks_per_batch, CASE WHEN (plan).options.progress THEN batch_rows / greatest(plan.rows, 1) END,
        @extschema@._most_groups(plan) + 1);
    parts @extschema@._moments[] := '{}';
    batch @extschema@._moments[];
    merged_count integer := 0;
BEGIN
    LOOP
        batch := ARRAY(SELECT q.m FROM @extschema@._query((plan).source.caller_path, query, range_sql, 0)
                       AS q(m @extschema@._moments));
        PERFORM @extschema@._check_groups(plan, cardinality(batch));
        parts := parts || batch;
        EXIT WHEN (SELECT coalesce(sum(rows_used + rows_dropped), 0) FROM unnest(batch)) < batch_rows;
        IF cardinality(parts) > 2 * merged_count THEN
            parts := @extschema@._merge_groups(plan.source, parts);
            merged_count := cardinality(parts);
            PERFORM @extschema@._check_groups(plan, merged_count);
        END IF;
    END LOOP;
    CLOSE rows_cursor;
    RETURN @extschema@._merge_groups(plan.source, parts);
END $$;

CREATE OR REPLACE FUNCTION @extschema@._kernel_of(plan @extschema@._plan, anchors @extschema@._group_values[])
RETURNS @extschema@._kernel
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN anchors IS NULL THEN @extschema@._numpy_kernel(plan)
                ELSE @extschema@._sums_kernel(plan, anchors) END;
END $$;

-- The methods that add up plain sums need anchors; NumPy finds its own.
CREATE OR REPLACE FUNCTION @extschema@._scan(plan @extschema@._plan, anchors @extschema@._group_values[])
RETURNS @extschema@._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET work_mem = '4MB' SET hash_mem_multiplier = 1 AS $$
BEGIN
    PERFORM set_config('work_mem', @extschema@._work_mem(plan), true);
    RETURN CASE WHEN @extschema@._is_paged(plan)
        THEN @extschema@._scan_pages(plan, anchors) ELSE @extschema@._scan_cursor(plan, anchors) END;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._scan_by_method(plan @extschema@._plan) RETURNS @extschema@._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE plan.method WHEN 'numpy' THEN @extschema@._scan(plan, NULL)
        ELSE @extschema@._anchored_moments(plan) END;
END $$;
