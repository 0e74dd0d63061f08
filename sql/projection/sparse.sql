-- Projecting a matrix given as cells (see moments/sparse.sql) with a centred model that does not whiten.
-- A row's scores are those of a row of zeros, plus a term for each of its cells.

-- Subtracting a large mean only after the sums would cancel, so such a column gets the mean as its anchor.
-- origin is the rest of the mean, over the scale.
CREATE OR REPLACE FUNCTION @extschema@._column_weights(fit @extschema@._fits)
RETURNS TABLE (c integer, anchor float8, origin float8, scale float8, loadings float8[])
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    components CONSTANT float8[] := fit.components;
    least_spread CONSTANT float8 := (
        SELECT coalesce(sqrt(min(e)), 0) FROM unnest(fit.eigenvalues[:fit.n_components]) AS e
        WHERE e > 0 AND e <> 'NaN');
BEGIN
    FOR j IN 1 .. cardinality(fit.mean) LOOP
        c := j;
        scale := fit.scale[j];
        anchor := CASE WHEN @extschema@._over(abs(fit.mean[j]), scale) > 100 * least_spread THEN fit.mean[j] END;
        origin := @extschema@._over(fit.mean[j] - coalesce(anchor, 0) + fit.mean_residual[j], scale);
        loadings := ARRAY(SELECT unnest(components[:][j:j]));
        RETURN NEXT;
    END LOOP;
END $$;

-- A subquery with every row of every group: k1, k2, ..., r and scores, which are NULL in an unknown group. Also three
-- sums of squares, all over the scale: of the row (input), of the centred row, and of the terms that made that (size).
-- fits_sql is a FROM item with the rows of fits.
CREATE OR REPLACE FUNCTION @extschema@._sparse_scores_sql(
    cells @extschema@._source, row_count integer, fits @extschema@._fits[], fits_sql text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k CONSTANT integer := (SELECT max(n_components) FROM unnest(fits));
BEGIN
    RETURN format($sql$(
        WITH %1$s,
        fit AS MATERIALIZED (SELECT * FROM %2$s m),
        weight AS MATERIALIZED (
            SELECT g, w.c, w.anchor, %3$s AS origin, w.scale, w.loadings
            FROM grp JOIN fit ON %4$s, @extschema@._column_weights(fit.f) AS w),
        anchored AS (SELECT g, c, anchor FROM weight WHERE anchor IS NOT NULL),
        zero_row AS (
            SELECT g, pg_catalog.max(pg_catalog.cardinality(loadings)) AS k, ARRAY[%5$s] AS sums,
                pg_catalog.sum(origin * origin) AS size
            FROM weight GROUP BY g),
        added AS (
            SELECT g, r, ARRAY[%6$s] AS sums, pg_catalog.sum(x * x) AS input, pg_catalog.sum(y * y) AS size,
                pg_catalog.sum(y * (y - 2 * origin)) AS centered
            FROM %7$s t GROUP BY g, r)
        SELECT %8$s, (ARRAY[%9$s])[:z.k] AS scores, coalesce(a.input, 0) AS input,
            coalesce(a.size, 0) + z.size AS size, coalesce(a.centered, 0) + z.size AS centered
        FROM (SELECT grp.*, pg_catalog.generate_series(1, %10$s) AS r FROM grp) AS every_row
        LEFT JOIN added a USING (g, r) LEFT JOIN zero_row z USING (g)
        ORDER BY g, r)$sql$,
        @extschema@._cells_sql(cells, row_count),
        @extschema@._with_keys_sql(cells, format('(SELECT f, f.group_key FROM %s f)', fits_sql)),
        @extschema@._flush_sql('w.origin'), @extschema@._same_group_sql(cells, 'grp', 'fit'),
        @extschema@._commas(@extschema@._numbered('pg_catalog.sum(origin * loadings[#])', k)),
        @extschema@._commas(@extschema@._numbered('pg_catalog.sum(y * loadings[#])', k)),
        @extschema@._fenced(ARRAY['g, r, origin, loadings', @extschema@._flush_sql('v / scale') || ' AS x',
                                  @extschema@._flush_sql('d / scale') || ' AS y'],
            @extschema@._shifted_cells_sql(row_count) || ' s JOIN weight USING (g, c)'),
        @extschema@._commas(@extschema@._keys(cells) || 'r'::text),
        @extschema@._commas(@extschema@._numbered('coalesce(a.sums[#], 0) - z.sums[#]', k)), row_count);
END $$;

CREATE OR REPLACE FUNCTION @extschema@._is_orthonormal(components float8[], tolerance float8) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    products float8[];
BEGIN
    FOR c IN 1 .. array_length(components, 1) LOOP
        products := @extschema@._row_scores(components[:c], ARRAY(SELECT unnest(components[c:c])));
        products[c] := products[c] - 1;
        IF EXISTS (SELECT FROM unnest(products) AS p WHERE abs(p) > tolerance) THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- Each group's sums of squares of the residuals and of the input, by Pythagoras and so without a residual being formed.
-- No rows if that would lose too many digits in any group.
CREATE OR REPLACE FUNCTION @extschema@._sparse_squares(
    cells @extschema@._source, row_count integer, fits @extschema@._fits[])
RETURNS TABLE (group_key jsonb, residual float8, input float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT bool_and(@extschema@._is_orthonormal(components, 1e-13)) FROM unnest(fits)) THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH summed AS (
        SELECT * FROM @extschema@._query(cells.caller_path, format(
            'SELECT %s, pg_catalog.sum(centered - (SELECT pg_catalog.sum(%s ^ 2) FROM pg_catalog.unnest(scores) AS s)),
                 pg_catalog.sum(input), pg_catalog.sum(size) FROM %s r %s',
            @extschema@._group_key_sql(cells, 'r'), @extschema@._flush_sql('s'),
            @extschema@._sparse_scores_sql(
                cells, row_count, fits, format('pg_catalog.unnest(%s)', @extschema@._literal(fits))),
            @extschema@._group_by_sql(cells, 'r'))) AS q(group_key jsonb, residual float8, input float8, size float8))
    SELECT s.group_key, s.residual, s.input FROM summed s
    WHERE NOT EXISTS (SELECT FROM summed lost WHERE lost.residual < @extschema@._times(lost.size, 1e-3));
END $$;

-- The matrix as a source of arrays with the row number t.r, for residuals, which are dense. It holds one at a time.
CREATE OR REPLACE FUNCTION @extschema@._streamed_rows(cells @extschema@._source, row_count integer)
RETURNS @extschema@._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source @extschema@._source := @extschema@._as_matrix(cells);
    key @extschema@._column;
BEGIN
    source.from_sql := format($sql$(
        WITH %s
        SELECT every_row.*, @extschema@._scatter(positions, entries, %s) AS x
        FROM (SELECT grp.*, pg_catalog.generate_series(1, %s) AS r FROM grp) AS every_row
        LEFT JOIN (SELECT g, r, pg_catalog.array_agg(c) AS positions, pg_catalog.array_agg(v) AS entries
                   FROM cell GROUP BY g, r) AS present USING (g, r))$sql$,
        @extschema@._cells_sql(cells, row_count), cells.width, row_count);
    FOR i IN 1 .. cardinality(cells.groups) LOOP
        key := cells.groups[i];
        key.key_sql := 't.k' || i;
        source.groups[i] := key;
    END LOOP;
    RETURN source;
END $$;
