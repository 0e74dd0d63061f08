-- The kernel "tiles": built-in sums over a wide chunk, in square tiles that all reuse one query plan.

CREATE OR REPLACE FUNCTION madpca._tile_products(columns madpca._chunk_column[], OUT products float8[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on SET enable_sort = on AS $$
DECLARE
    width CONSTANT integer := cardinality(columns);
    side CONSTANT integer := ceil(width / ceil(width / 24.0));
BEGIN
    EXECUTE format($sql$
        WITH strip AS MATERIALIZED (
            SELECT (ordinality - 1) / %1$s * %1$s AS start, %3$s
            FROM unnest($1) WITH ORDINALITY GROUP BY 1)
        SELECT ARRAY(
            SELECT cell.total
            FROM strip a JOIN strip b ON b.start <= a.start,
                LATERAL (SELECT ARRAY[%5$s] AS sums FROM (SELECT a.start <> b.start AS is_full, %4$s) AS r) AS tile,
                unnest(tile.sums) WITH ORDINALITY AS cell(total, at),
                LATERAL (VALUES (a.start + (at - 1) / %1$s, b.start + (at - 1) %% %1$s)) AS place(i, j)
            WHERE j <= i AND i < %2$s ORDER BY i, j)$sql$,
        side, width,
        madpca._commas(madpca._numbered(
            format('min(deviations) FILTER (WHERE (ordinality - 1) %% %s + 1 = #) AS c#', side), side)),
        madpca._commas(madpca._numbered('unnest(a.c#) AS a#, unnest(b.c#) AS b#', side)),
        (SELECT string_agg(format('sum(a%s * b%s)%s', i, j, CASE WHEN j > i THEN ' FILTER (WHERE is_full)' END),
                           ', ' ORDER BY i, j)
         FROM generate_series(1, side) AS i, generate_series(1, side) AS j))
    INTO products USING columns;
END $$;

CREATE OR REPLACE FUNCTION madpca._tiles_kernel(plan madpca._plan, anchors madpca._group_values[])
RETURNS madpca._kernel_sql
LANGUAGE sql STABLE
RETURN madpca._sums_sql(plan, anchors, format('madpca._tile_products(ARRAY[%s]::madpca._chunk_column[])',
    madpca._commas(madpca._each('(pg_catalog.array_agg(%s) FILTER (WHERE r.dropped IS NULL), NULL, NULL)',
        madpca._deviation_terms((plan).source)))));
