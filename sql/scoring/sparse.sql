-- Projecting a matrix given as cells (see moments/sparse.sql) with a centred model that does not whiten.
-- A row's scores are those of a row of zeros, plus a term for each of its cells.

-- Subtracting a large mean only after the sums would cancel, so such a column gets its mean as an anchor.
-- origin is the rest of each mean, over the scale; it comes with its scores and its sum of squares.
CREATE OR REPLACE FUNCTION madpca._sparse_origin(
    fit madpca._fits, OUT anchored integer[], OUT origin float8[], OUT scores float8[], OUT squares float8)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mean CONSTANT float8[] := fit.mean;
    residual CONSTANT float8[] := fit.mean_residual;
    scale CONSTANT float8[] := fit.scale;
    least_spread CONSTANT float8 := (
        SELECT coalesce(sqrt(min(e)), 0) FROM unnest(fit.eigenvalues[:fit.n_components]) AS e
        WHERE e > 0 AND e <> 'NaN');
    rest float8;
BEGIN
    FOR j IN 1 .. cardinality(mean) LOOP
        rest := mean[j];
        IF madpca._over(abs(rest), scale[j]) > 100 * least_spread THEN
            anchored := anchored || j;
            rest := 0;
        END IF;
        origin[j] := madpca._over(rest + residual[j], scale[j]) + 1e-146::float8 - 1e-146::float8;
    END LOOP;
    squares := madpca._sum_of_squares(origin);
    scores := madpca._row_scores(fit.components, origin);
END $$;

-- A subquery with every row of every group: k1, k2, ..., r and scores, which are NULL in an unknown group. Also three
-- sums of squares, all over the scale: of the row (input), of the centred row, and of the terms that made that (size).
-- fits_sql is a FROM item with the rows of fits. The model is joined last, so that no sort or hash join that spills
-- to disk carries a copy of it for each row.
CREATE OR REPLACE FUNCTION madpca._sparse_scores_sql(
    cells madpca._source, row_count integer, fits madpca._fits[], fits_sql text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k CONSTANT integer := (SELECT max(n_components) FROM unnest(fits));
BEGIN
    RETURN format($sql$(
        WITH %1$s,
        model AS MATERIALIZED (
            SELECT g, (fit.f).mean[:], (fit.f).scale[:], (fit.f).components[:], (fit.f).n_components AS k, o.*
            FROM grp JOIN %2$s fit ON %3$s, madpca._sparse_origin(fit.f) AS o),
        anchored AS (
            SELECT g, pg_catalog.unnest(anchored) AS c, mean[pg_catalog.unnest(anchored)] AS anchor FROM model),
        packed AS (
            SELECT g, r, pg_catalog.array_agg(c) AS cs, pg_catalog.array_agg(v) AS vs, pg_catalog.array_agg(d) AS ds
            FROM %4$s s GROUP BY g, r)
        SELECT %5$s, sums[4 : 3 + k] AS scores, sums[1] AS input, sums[2] AS centered, sums[3] AS size
        FROM (
            SELECT %5$s, g, m.k, (
                SELECT ARRAY[coalesce(pg_catalog.sum(x * x), 0),
                    coalesce(pg_catalog.sum(y * (y - m.origin[c] - m.origin[c])), 0) + m.squares,
                    coalesce(pg_catalog.sum(y * y), 0) + m.squares, %6$s]
                FROM (SELECT c, %7$s AS x, %8$s AS y
                      FROM (SELECT pg_catalog.unnest(cs), pg_catalog.unnest(vs), pg_catalog.unnest(ds)) AS u(c, v, d)
                      OFFSET 0) AS scaled) AS sums
            FROM (SELECT * FROM (SELECT grp.*, pg_catalog.generate_series(1, %9$s) AS r FROM grp) AS every_row
                  LEFT JOIN packed USING (g, r) OFFSET 0) AS packed_row
            LEFT JOIN model m USING (g) OFFSET 0) AS summed
        ORDER BY g, r)$sql$,
        madpca._cells_sql(cells, row_count),
        madpca._with_keys_sql(cells, format('(SELECT f, f.group_key FROM %s f)', fits_sql)),
        madpca._same_group_sql(cells, 'grp', 'fit'), madpca._shifted_cells_sql(row_count),
        madpca._commas(madpca._keys(cells) || 'r'::text),
        madpca._commas(
            madpca._numbered('coalesce(pg_catalog.sum(y * m.components[#][c]), 0) - m.scores[#]', k)),
        madpca._flush_sql('v / m.scale[c]'), madpca._flush_sql('d / m.scale[c]'), row_count);
END $$;

CREATE OR REPLACE FUNCTION madpca._is_orthonormal(components float8[], tolerance float8) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    products float8[];
BEGIN
    FOR c IN 1 .. array_length(components, 1) LOOP
        products := madpca._row_scores(components[:c], ARRAY(SELECT unnest(components[c:c])));
        products[c] := products[c] - 1;
        IF EXISTS (SELECT FROM unnest(products) AS p WHERE abs(p) > tolerance) THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- Each group's sums of squares of the residuals and of the input, by Pythagoras and so without a residual being formed.
-- No rows if that would lose too many digits in any group.
CREATE OR REPLACE FUNCTION madpca._sparse_squares(
    cells madpca._source, row_count integer, fits madpca._fits[])
RETURNS TABLE (group_key jsonb, residual float8, input float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT bool_and(madpca._is_orthonormal(components, 1e-13)) FROM unnest(fits)) THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH summed AS (
        SELECT * FROM madpca._query(cells.caller_path, format(
            'SELECT %s, pg_catalog.sum(centered - (SELECT pg_catalog.sum(%s ^ ''2'')
                                                  FROM pg_catalog.unnest(scores) AS s)),
                 pg_catalog.sum(input), pg_catalog.sum(size) FROM %s r %s',
            madpca._group_key_sql(cells, 'r'), madpca._flush_sql('s'),
            madpca._sparse_scores_sql(
                cells, row_count, fits, format('pg_catalog.unnest(%s)', madpca._literal(fits))),
            madpca._group_by_sql(cells, 'r'))) AS q(group_key jsonb, residual float8, input float8, size float8))
    SELECT s.group_key, s.residual, s.input FROM summed s
    WHERE NOT EXISTS (SELECT FROM summed lost WHERE lost.residual < madpca._times(lost.size, 1e-3));
END $$;

-- The matrix as a source of arrays with the row number t.r, for residuals, which are dense. It holds one at a time.
CREATE OR REPLACE FUNCTION madpca._streamed_rows(cells madpca._source, row_count integer)
RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source madpca._source := madpca._as_matrix(cells);
BEGIN
    source.from_sql := format($sql$(
        WITH %s
        SELECT every_row.*, madpca._scatter(positions, entries, %s) AS x
        FROM (SELECT grp.*, pg_catalog.generate_series(1, %s) AS r FROM grp) AS every_row
        LEFT JOIN (SELECT g, r, pg_catalog.array_agg(c) AS positions, pg_catalog.array_agg(v) AS entries
                   FROM cell GROUP BY g, r) AS present USING (g, r))$sql$,
        madpca._cells_sql(cells, row_count), cells.width, row_count);
    FOR i IN 1 .. cardinality(cells.groups) LOOP
        source.groups[i].key_sql := 't.k' || i;
    END LOOP;
    RETURN source;
END $$;
