-- Plain sums of products cancel unless an anchor near the mean is subtracted first. The first rows give a
-- guess; the scan's own result shows whether it was good enough, and if not, gives a better one.

-- A power of two, so that dividing by it is exact.
CREATE OR REPLACE FUNCTION madpca._unit_near(spread float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN spread > 1e-160 THEN 2 ^ round(ln(spread) / ln(2::float8)) ELSE 1 END;

-- The median of each feature in the first rows, which is exact for a constant and ignores outliers.
-- Its residual is 0 for now, or NULL if those rows have no value of it.
CREATE OR REPLACE FUNCTION madpca._first_anchors(source madpca._source, with_units boolean)
RETURNS madpca._group_values[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    weighted CONSTANT boolean := (source.weight).name IS NOT NULL;
    query CONSTANT text := format('SELECT %s::double precision[] FROM %s r LIMIT 63',
        madpca._row_array_sql(source), madpca._rows_sql(source));
BEGIN
    RETURN ARRAY(
        WITH head AS (
            SELECT j, percentile_disc(0.5) WITHIN GROUP (ORDER BY x) AS median, max(x) / 5 - min(x) / 5 AS spread
            FROM madpca._query(source.caller_path, query, workers => 0) AS q(row_values float8[]),
                unnest(row_values) WITH ORDINALITY AS cell(x, j)
            WHERE abs(x) < 1e300 AND (x = 0 OR abs(x) > 1e-300) GROUP BY j)
        SELECT ROW('{}', array_agg(coalesce(median, 0) ORDER BY j),
            array_agg(madpca._unit_near(spread * coalesce(sqrt(weight), 1)) ORDER BY j) FILTER (WHERE with_units),
            array_agg(0 * median ORDER BY j))::madpca._group_values
        FROM generate_series(1, source.width) AS j LEFT JOIN head USING (j),
            LATERAL (SELECT (SELECT h.median FROM head h WHERE weighted AND h.j > source.width)) AS w(weight));
END $$;

-- The best anchors for a group, and whether the ones that it was scanned with were too far from those.
CREATE OR REPLACE FUNCTION madpca._judge_anchors(
    m madpca._moments, used_units float8[], used_residuals float8[], chunk_rows integer,
    OUT better madpca._group_values, OUT is_poor boolean)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A sum of n terms can lose n roundings, magnified by (distance / spread)^2; this keeps 11 digits.
    spreads_allowed CONSTANT float8 := sqrt(greatest(1, least(
        CASE WHEN used_units IS NULL THEN 1000 ELSE 32 END, 1e5 / greatest(1, least(m.rows_used, chunk_rows)))));
    center float8[] := m.anchor;
    unit float8[] := used_units;
    residual float8[] := used_residuals;
    norm float8;
BEGIN
    is_poor := false;
    FOR j IN 1 .. CASE WHEN m.rows_used > 0 THEN cardinality(center) ELSE 0 END LOOP
        center[j] := m.anchor[j] + m.shift[j];
        IF abs(center[j]) * 1e9 < abs(m.anchor[j]) THEN  -- nothing but rounding is left of the mean
            center[j] := 0;
        END IF;
        residual[j] := residual[j] + (m.anchor[j] - center[j]);
        norm := sqrt(greatest(m.products[madpca._triangle(j, j)], 0));
        is_poor := is_poor OR center[j] <> m.anchor[j]
            AND abs(m.shift[j]) > spreads_allowed * norm / sqrt(m.n) AND abs(m.shift[j]) > 1e-160;
        IF unit IS NOT NULL AND norm > 0 THEN
            unit[j] := madpca._unit_near(norm / sqrt(m.rows_used));
            is_poor := is_poor OR unit[j] / used_units[j] NOT BETWEEN 1 / 4.0 AND 64;
        ELSIF unit[j] > 1 AND abs(center[j]) < 1e-140 * unit[j] THEN  -- the unit may have hidden tiny values
            unit[j] := 1;
            is_poor := true;
        END IF;
    END LOOP;
    better := ROW(m.group_key, center, unit, residual);
END $$;
