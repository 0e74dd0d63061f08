-- The method "aggregates": one built-in sum per pair of features. It needs nothing but PostgreSQL.

-- A wide chunk, in square tiles that all reuse one query plan.
CREATE OR REPLACE FUNCTION madpca._tile_products(columns madpca._chunk_column[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on SET enable_sort = on AS $$
DECLARE
    width CONSTANT integer := cardinality(columns);
    side CONSTANT integer := ceil(width / ceil(width / 24.0));
    products float8[];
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
    RETURN products;
END $$;

-- The sums of products of the terms over a chunk, as a lower triangle.
CREATE OR REPLACE FUNCTION madpca._aggregate_products_sql(terms text[], is_pairwise boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_pairwise THEN
        RETURN format('ARRAY[%s]', (
            SELECT string_agg(format('pg_catalog.sum(%s * %s)', a, b), ', ' ORDER BY i, j)
            FROM unnest(terms) WITH ORDINALITY AS a(a, i) JOIN unnest(terms) WITH ORDINALITY AS b(b, j) ON j <= i));
    END IF;
    RETURN format('madpca._tile_products(ARRAY[%s]::madpca._chunk_column[])', madpca._commas(
        madpca._each('(pg_catalog.array_agg(%s) FILTER (WHERE r.dropped IS NULL), NULL, NULL)', terms)));
END $$;
