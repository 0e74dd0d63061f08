-- The reader "cursor": chunks are fetched one after another, from any kind of source.

-- Not pinned, because the cursor runs the user's view.
CREATE OR REPLACE FUNCTION madpca._fetch(statement text) RETURNS SETOF record
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN QUERY EXECUTE statement;
END $$;

-- Opens a cursor on the kernel's rows, and gives its next chunks, numbered from $1 to $2.
CREATE OR REPLACE FUNCTION madpca._cursor_chunks(plan madpca._plan, anchors madpca._group_values[])
RETURNS madpca._chunks
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET cursor_tuple_fraction = 1
SET synchronize_seqscans = off AS $$
DECLARE
    sql CONSTANT madpca._kernel_sql := madpca._write_kernel(plan, anchors);
    query CONSTANT text := concat('SELECT * FROM ', sql.rows_sql, ' r',
        CASE WHEN madpca._is_sorted(plan) THEN madpca._order_by_sql(plan.source) END);
    key_types CONSTANT text[] := ARRAY(
        SELECT format('k%s %s', ordinality, key_type) FROM unnest((plan).source.groups) WITH ORDINALITY);
    rows_cursor refcursor;
BEGIN
    PERFORM set_config('search_path', (plan).source.caller_path, true);
    OPEN rows_cursor NO SCROLL FOR EXECUTE query;
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    RETURN ROW(sql.range_select, format(
        '(SELECT c.* FROM pg_catalog.generate_series($1::bigint, $2::bigint) AS chunk(number),
          LATERAL (%s HAVING pg_catalog.count(*) > 0 OFFSET 0) c) c%s',
        -- Mentioning the chunk's number makes the function run again for each one.
        madpca._chunk_sql(plan.source, sql, format('madpca._fetch(CASE WHEN chunk.number > 0 THEN %L END) AS r(%s)',
            format('FETCH %s FROM %I', madpca._chunk_rows(plan), rows_cursor::text),
            madpca._commas(key_types || sql.row_types))), sql.range_clauses), rows_cursor)::madpca._chunks;
END $$;

CREATE OR REPLACE FUNCTION madpca._scan_cursor(
    plan madpca._plan, anchors madpca._group_values[]) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chunks_per_batch CONSTANT integer := 32;
    batch_rows CONSTANT bigint := chunks_per_batch * madpca._chunk_rows(plan);
    chunks CONSTANT madpca._chunks := madpca._cursor_chunks(plan, anchors);
    rows_cursor refcursor := chunks.rows_cursor;
    range_sql CONSTANT text := madpca._range_sql(plan.source, chunks);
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
