-- As columns.sql, for scores alone, which need no standardized row. The weights take the scales and the whitening,
-- and one offset takes the rest of the centers. A row with a gap goes the slow way, should the model come to fill gaps.

CREATE OR REPLACE FUNCTION madpca._folded_sums(s madpca._scorer, terms madpca._series) RETURNS madpca._joined_sum[]
LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT ROW(format('(%s - m.offset%s)', w.sum_sql, i), w.weights || format('%s AS offset%s',
        madpca._sum_sql(madpca._numbered(madpca._center_rest_sql() || ' * ' || weight_sql, (s).width)),
        i))::madpca._joined_sum
    FROM generate_series(1, (s).k) AS i,
        format('(n.components[%1$s][#] / n.scale[#] / coalesce(n.divisors[%1$s], 1))', i) AS weight_sql,
        madpca._weighted_terms(terms, weight_sql, i) AS w
    ORDER BY i);

-- With so few weights, subtracting the centers again for each score costs less than a second join.
CREATE OR REPLACE FUNCTION madpca._has_one_join(s madpca._scorer) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN ((s).k - 1) * (s).width <= 48;

CREATE OR REPLACE FUNCTION madpca._folded_deviations(s madpca._scorer) RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    centers CONSTANT madpca._series := madpca._series_of('m.center#', s.width);
    level madpca._level := madpca._input_level(s, madpca._first_join_sql(s,
        madpca._numbered(madpca._moved_center_sql() || ' AS center#', s.width) || CASE WHEN madpca._has_one_join(s)
            THEN ARRAY(SELECT unnest(weights) FROM unnest(madpca._folded_sums(s, centers))) END));
BEGIN
    level.terms := madpca._combined('(%s - %s)', level.terms, centers);
    RETURN CASE WHEN madpca._has_one_join(s) THEN level ELSE madpca._level_of(s, level, 'z', level.terms) END;
END $$;

CREATE OR REPLACE FUNCTION madpca._folded_product(s madpca._scorer, level madpca._level, direction text)
RETURNS madpca._level
LANGUAGE sql STABLE
RETURN CASE WHEN madpca._has_one_join(s)
    THEN madpca._level_of(s, level, 's',
        ROW(ARRAY(SELECT sum_sql FROM unnest(madpca._folded_sums(s, (level).terms))), NULL))
    ELSE madpca._with_sums(s, level, madpca._numbers_sql(s), madpca._folded_sums(s, (level).terms)) END;
