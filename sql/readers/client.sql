-- Hands packed chunks to a caller that folds them itself, and takes its moments back.

CREATE OR REPLACE FUNCTION madpca._scans(plan madpca._plan) RETURNS SETOF madpca._plan
LANGUAGE sql STABLE AS $$
    SELECT filled FROM madpca._by_width(plan) AS scan, madpca._with_fill(scan) AS filled;
$$;

-- A query of (group_key, block). With a cursor, which stays open, it reads the chunks numbered $1 to $2.
-- Without, it reads stripe $1 (from 0) of $2, in one statement and so in one snapshot.
CREATE OR REPLACE FUNCTION madpca._client_scan(plan madpca._plan, OUT query text, OUT rows_cursor refcursor)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql madpca._kernel_sql;
    chunk_pages bigint;
    chunks_sql text;
BEGIN
    IF plan.reader = 'pages' THEN
        chunk_pages := madpca._chunk_pages(plan);
        sql := madpca._packing_kernel(madpca._for_one_chunk(plan, chunk_pages), '{}');
        chunks_sql := madpca._page_chunks_sql(plan.source, sql, format(
            '$1::bigint * %1$s, madpca._last_page(%2$s), $2::bigint * %1$s',
            chunk_pages, madpca._literal((plan).source.tables)));
    ELSE
        sql := madpca._packing_kernel(plan, '{}');
        rows_cursor := madpca._open_rows(plan, sql);
        chunks_sql := madpca._cursor_chunks_sql(plan, sql, rows_cursor);
    END IF;
    query := format('SELECT %s::pg_catalog.text, %s AS block FROM %s c%s',
        madpca._group_key_sql(plan.source, 'c'), sql.range_select, chunks_sql, sql.range_clauses);
END $$;

-- The checked moments, from the vectors that the client folded: one per key, end to end.
CREATE OR REPLACE FUNCTION madpca._moments_from_client(
    plan madpca._plan, keys text[], widths integer[], vectors float8[]) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN madpca._checked_moments(plan, madpca._merge_groups(plan.source, ARRAY(
        SELECT madpca._moments_from_vector(key::jsonb, madpca._part(vectors, last - size, size), width)
        FROM (SELECT key, width, size, (sum(size) OVER (ORDER BY i))::integer AS last
              FROM unnest(keys, widths) WITH ORDINALITY AS part(key, width, i),
                  LATERAL (VALUES (4 + 3 * width + madpca._triangle(width, width))) AS v(size)) AS parts)));
END $$;
