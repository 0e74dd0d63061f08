-- Multiplying by the numbers of an ungrouped model, which are written into the query.

CREATE OR REPLACE FUNCTION madpca._constant_deviations(s madpca._scorer) RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    n CONSTANT madpca._numbers := madpca._numbers_of(s.model, s.fit, s.k);
    centers CONSTANT text[] := ARRAY(
        SELECT concat(' - ' || center_sql, CASE WHEN abs(residual) * 1e13 > std_dev THEN ' - ' || residual_sql END)
        FROM unnest(madpca._floats_sql(n.center), n.residual, madpca._floats_sql(n.residual), (s.fit).std_dev)
            AS u(center_sql, residual, residual_sql, std_dev));
BEGIN
    RETURN madpca._standardized_level(s, '', ROW(centers, NULL),
        ROW(madpca._floats_sql(coalesce(n.gap, array_fill(0, ARRAY[s.width]))), NULL),
        ROW(madpca._floats_sql(n.scale), NULL));
END $$;

-- The weights of each output: the components, or backwards their transpose.
CREATE OR REPLACE FUNCTION madpca._constant_weights(s madpca._scorer, direction text) RETURNS SETOF float8[]
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT CASE direction WHEN 'backward' THEN n.components[:][i:i] ELSE n.components[i:i] END
    FROM madpca._numbers_of((s).model, (s).fit, (s).k) AS n, generate_series(1, madpca._output_count(s, direction)) AS i;
END;

CREATE OR REPLACE FUNCTION madpca._constant_product(s madpca._scorer, level madpca._level, direction text)
RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._with_terms(level, ARRAY(
    SELECT madpca._sum_sql(madpca._each('%s * %s', (level).terms.items, madpca._floats_sql(weights)))
    FROM madpca._constant_weights(s, direction) AS weights));
