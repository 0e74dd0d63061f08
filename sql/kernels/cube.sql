-- The kernel "cube": the extension cube's distance does 100 rows of a pair of features in one C call.
-- With z the deviations, in units near their spread, and d the difference of two features' offsets:
--     |z_i - z_j + d|^2 = |z_i|^2 + |z_j|^2 - 2 sum(z_i z_j) + 2 d (sum(z_i) - sum(z_j)) + n d^2.

-- Keeping features apart makes a branch in cube's loop predictable, which halves its time but costs digits.
CREATE OR REPLACE FUNCTION madpca._cube_offset(feature bigint) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN feature % 8 * 3;

CREATE OR REPLACE FUNCTION madpca._cube_products(columns madpca._chunk_column[], OUT products float8[])
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on SET enable_hashjoin = off SET enable_sort = on AS $$
DECLARE
    n CONSTANT integer := cardinality(columns[1].deviations);
    -- The cubes of a feature lie side by side, in rows of up to 40.
    per_row CONSTANT integer := ceil(n / 100.0 / ceil(n / 4000.0));
    home CONSTANT text := madpca._extension_schema('cube');
BEGIN
    IF n IS NULL THEN
        RETURN;
    END IF;
    EXECUTE format($sql$
        WITH cubes AS MATERIALIZED (
            SELECT ordinality AS i, madpca._cube_offset(ordinality) AS d, total, squares, start, %s
            FROM unnest($1) WITH ORDINALITY, generate_series(0, $2 - 1, $3) AS start),
        pairs AS (
            SELECT a.i, b.i AS j, CASE
                WHEN a.i = b.i THEN CASE WHEN a.start = 0 THEN a.squares END
                WHEN a.squares = 0 OR b.squares = 0 THEN 0
                ELSE (CASE WHEN a.start > 0 THEN 0 ELSE a.squares + b.squares
                          + (a.d - b.d) * (2 * (a.total - b.total) + $2 * (a.d - b.d)) END - %s) / 2 END AS part
            FROM cubes a JOIN cubes b ON b.i <= a.i AND b.start = a.start OFFSET 0)
        SELECT ARRAY(SELECT sum(part) FROM pairs GROUP BY i, j ORDER BY i, j)$sql$,
        (SELECT string_agg(format('%s.cube(deviations[start + %s : start + %s]) AS c%s',
            home, c * 100 - 99, c * 100, c), ', ') FROM generate_series(1, per_row) AS c),
        madpca._sum_sql(ARRAY(
            SELECT format('%s.cube_distance(a.c%s, b.c%s) ^ 2', home, c, c) FROM generate_series(1, per_row) AS c)))
    INTO products USING columns, n, per_row * 100;
END $$;

CREATE OR REPLACE FUNCTION madpca._cube_kernel(plan madpca._plan, anchors madpca._group_values[])
RETURNS madpca._kernel_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    terms CONSTANT text[] := madpca._deviation_terms(plan.source);
BEGIN
    IF NOT (plan).kernel.is_installed THEN
        RAISE feature_not_supported USING HINT = 'Run CREATE EXTENSION cube, or use the method auto.',
            MESSAGE = 'without the extension cube, method "blocks" takes only a pgvector column with no weights';
    END IF;
    RETURN madpca._sums_sql(plan, anchors, format('madpca._cube_products(ARRAY[%s]::madpca._chunk_column[])',
        madpca._commas(madpca._each(
            '(pg_catalog.array_agg(%1$s + madpca._cube_offset(%2$s)) FILTER (WHERE r.dropped IS NULL),
              pg_catalog.sum(%1$s), pg_catalog.sum(%1$s * %1$s))', terms, madpca._numbered('#', cardinality(terms))))));
END $$;
