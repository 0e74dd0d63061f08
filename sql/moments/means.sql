-- The means that fill missing values, which take a pass of their own before the scan.

-- The means center + correction, each as the nearest float and what that leaves out.
CREATE OR REPLACE FUNCTION madpca._corrected_means(
    group_key jsonb, center float8[], correction float8[], weights float8[]) RETURNS madpca._means
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT ROW(group_key, array_agg(coalesce(a + b, 0)), array_agg(madpca._rounding_of_sum(a, b)),
                weights)::madpca._means
            FROM unnest(center, correction) AS u(a, b));
END $$;

CREATE OR REPLACE FUNCTION madpca._as_fill(means madpca._means[]) RETURNS madpca._group_values[]
LANGUAGE sql IMMUTABLE
RETURN (SELECT array_agg(ROW(group_key, center, NULL, residual)::madpca._group_values) FROM unnest(means));

-- Each feature's mean over the rows where it is finite, by group, found as a correction to a guess.
CREATE OR REPLACE FUNCTION madpca._refine_means(source madpca._source, guess madpca._group_values[])
RETURNS madpca._means[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known CONSTANT record := madpca._lookup_sql(source, guess, 'r');
    weight CONSTANT text := CASE WHEN (source.weight).name IS NOT NULL THEN 'nullif(r.w, ''NaN'')' END;
    present CONSTANT text[] := madpca._each(
        'CASE WHEN pg_catalog.abs(%1$s) < ''Infinity'' THEN %1$s END', madpca._terms(source));
    query CONSTANT text := format('SELECT %s, %s, ARRAY[%s], ARRAY[%s]::double precision[] FROM %s r %s %s',
        madpca._group_key_sql(source, 'r'),
        CASE WHEN known.is_shared THEN madpca._literal(guess[1].center) ELSE 'pg_catalog.min(g.center)' END,
        madpca._commas(madpca._each(concat('pg_catalog.sum((%s - %s)', ' * ' || weight, ')'), present, known.centers)),
        madpca._commas(madpca._each(coalesce(
            'pg_catalog.sum(' || weight || ') FILTER (WHERE %s IS NOT NULL)', 'pg_catalog.count(%s)'), present)),
        madpca._once_sql(source, madpca._rows_sql(source)), known.join_sql, madpca._group_by_sql(source, 'r'));
BEGIN
    RETURN ARRAY(
        SELECT madpca._corrected_means(
            group_key, center, ARRAY(SELECT total / w FROM unnest(totals, weights) AS f(total, w)), weights)
        -- A parallel plan allows 1,664 aggregates, and a sample by position needs the rows in one order.
        FROM madpca._query(source.caller_path, query, workers => CASE
                WHEN source.width > 800 OR source.tid_sql IS NULL AND source.conditions <> '{}' THEN 0 END)
            AS q(group_key jsonb, center float8[], totals float8[], weights float8[]));
END $$;

CREATE OR REPLACE FUNCTION madpca._column_means(source madpca._source) RETURNS madpca._means[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    guess CONSTANT madpca._group_values[] := madpca._first_anchors(source, with_units => false);
    means madpca._means[] := madpca._refine_means(source, guess);
BEGIN
    -- One guess cannot have been near every group, nor near a feature that the first rows lack.
    IF means <> '{}' AND (source.groups <> '{}' OR array_position(guess[1].residual, NULL) IS NOT NULL) THEN
        means := madpca._refine_means(source, madpca._as_fill(means));
    END IF;
    RETURN means;
END $$;

-- One group's means from those of its parts, as a correction to one of them.
CREATE OR REPLACE FUNCTION madpca._pool_group(parts madpca._means[]) RETURNS madpca._means
LANGUAGE sql IMMUTABLE
RETURN (
    SELECT madpca._corrected_means(
        parts[1].group_key, array_agg(base ORDER BY j), array_agg(correction ORDER BY j), NULL)
    FROM generate_series(1, cardinality(parts[1].center)) AS j LEFT JOIN (
        SELECT j, base, sum(madpca._times(mean - base + residual, share)) AS correction
        FROM (SELECT cell.*, weight / sum(weight) OVER feature AS share, min(mean) OVER feature AS base
              FROM unnest(parts) AS part, unnest(part.center, part.residual, part.weights)
                  WITH ORDINALITY AS cell(mean, residual, weight, j)
              WHERE weight > 0 WINDOW feature AS (PARTITION BY j)) AS present
        GROUP BY j, base) AS pooled USING (j));

-- The fill for a source whose parts have each found their own means.
CREATE OR REPLACE FUNCTION madpca._pool_means(source madpca._source, parts madpca._means[])
RETURNS madpca._group_values[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    pooled madpca._means[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT madpca._pool_group(array_agg(v)) FROM %s p %s HAVING count(*) > 0)',
        madpca._with_keys_sql(source, '(SELECT v, v.group_key FROM unnest($1) AS v)'),
        madpca._group_by_sql(source))
    INTO pooled USING parts;
    RETURN madpca._as_fill(pooled);
END $$;
