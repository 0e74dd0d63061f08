-- Hands packed chunks to a caller that folds them itself, and takes its moments back.

-- A query of (group_key, block). With a cursor, which stays open, it reads the chunks numbered $1 to $2.
-- Without, it reads stripe $1 (from 0) of $2, in one statement and so in one snapshot.
CREATE OR REPLACE FUNCTION madpca._client_scan(plan madpca._plan, OUT query text, OUT rows_cursor refcursor)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chunk_pages CONSTANT bigint := madpca._chunk_pages(plan);
    chunks madpca._chunks;
BEGIN
    plan.kernel.write_sql := 'madpca._packing_kernel'::regproc;  -- the kernel numpy would go on to fold the blocks
    chunks := CASE plan.reader
        WHEN 'cursor' THEN madpca._cursor_chunks(plan, '{}')
        WHEN 'pages' THEN madpca._page_chunks(plan, '{}', chunk_pages, format(
            '$1::bigint * %1$s, madpca._last_page(%2$s), $2::bigint * %1$s',
            chunk_pages, madpca._literal((plan).source.tables))) END;
    rows_cursor := chunks.rows_cursor;
    query := format('SELECT %s::pg_catalog.text, %s AS block FROM %s',
        madpca._group_key_sql(plan.source, 'c'), chunks.select_sql, chunks.from_sql);
END $$;

-- The checked moments, from the vectors or summaries that NumPy folded: one per key, end to end, or none if
-- there were no rows. A group may have several vectors, but only one summary.
CREATE OR REPLACE FUNCTION madpca._moments_from_vectors(
    plan madpca._plan, keys text[], widths integer[], vectors float8[], are_summaries boolean)
RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    parts madpca._moments[] := ARRAY(
        SELECT madpca._moments_from_vector(key::jsonb, madpca._part(vectors, last - size, size), width, are_summaries)
        FROM (SELECT key, width, size, (sum(size) OVER (ORDER BY i))::integer AS last
              FROM unnest(keys, widths) WITH ORDINALITY AS part(key, given, i),
                  coalesce(given, (plan).source.width) AS width,
                  LATERAL (VALUES (4 + 3 * width
                      + CASE WHEN are_summaries THEN width ELSE madpca._triangle(width, width) END)) AS v(size)) AS s
        WHERE cardinality(vectors) > 0);
BEGIN
    IF NOT are_summaries THEN
        parts := madpca._merge_groups(plan.source, parts);
    END IF;
    RETURN madpca._checked_moments(plan, parts);
END $$;
