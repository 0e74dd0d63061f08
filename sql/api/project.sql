-- The functions that score one row.

CREATE OR REPLACE FUNCTION madpca.project(model text, x float8[], group_key jsonb DEFAULT '{}') RETURNS float8[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT madpca._models := madpca._find_model(model);
    fit CONSTANT madpca._fits := madpca._find_fit(stored, group_key);
    scores CONSTANT float8[] := madpca._row_scores(fit.components, madpca._standardize(stored, fit, x));
BEGIN
    RETURN CASE WHEN (stored.options -> 'whiten')::boolean THEN madpca._each_over(scores, madpca._roots(fit.eigenvalues))
                ELSE scores END;
END $$;
COMMENT ON FUNCTION madpca.project(text, float8[], jsonb) IS
    'The scores of one row, whose values follow features.position. NULL for a missing value or an unknown group.';

CREATE OR REPLACE FUNCTION madpca.explain_outlier(model text, x float8[], group_key jsonb DEFAULT '{}')
RETURNS TABLE (feature text, value float8, expected float8, error_share float8, t2_share float8)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT madpca._models := madpca._find_model(model);
    fit CONSTANT madpca._fits := madpca._find_fit(stored, group_key);
    z CONSTANT float8[] := madpca._standardize(stored, fit, x);
    scores CONSTANT float8[] := madpca._row_scores(fit.components, z);
    components CONSTANT float8[] := fit.components;
    residuals CONSTANT float8[] := madpca._row_residuals(components, z, scores);
    t2_parts float8[] := array_fill(0::float8, ARRAY[coalesce(cardinality(z), 0)]);
BEGIN
    IF z IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = CASE WHEN fit.mean IS NULL
            THEN format('model "%s" has no group %s', model, group_key) ELSE 'the row has a missing value' END;
    END IF;
    FOR c IN 1 .. fit.n_components LOOP
        CONTINUE WHEN fit.eigenvalues[c] = 0;
        FOR j IN 1 .. cardinality(z) LOOP
            t2_parts[j] := t2_parts[j] + madpca._times(scores[c] / sqrt(fit.eigenvalues[c]), components[c][j]);
        END LOOP;
    END LOOP;
    RETURN QUERY
    SELECT u.name, u.given, coalesce(nullif(u.given, 'NaN'), u.mean) - madpca._times(u.residual, u.scale),
        -- With every component kept, what is left is rounding.
        CASE WHEN fit.n_components < cardinality(z) THEN madpca._over(s.error, sum(s.error) OVER ()) ELSE 0 END,
        madpca._over(s.t2, sum(s.t2) OVER ())
    FROM unnest(madpca._feature_names(stored.columns, stored.is_array, cardinality(z)),
                x, fit.mean, fit.scale, residuals, t2_parts) AS u(name, given, mean, scale, residual, t2_part),
        LATERAL (VALUES (madpca._times(u.residual, u.residual),
            madpca._times(u.t2_part, u.t2_part))) AS s(error, t2)
    ORDER BY 4 DESC, 5 DESC;
END $$;
COMMENT ON FUNCTION madpca.explain_outlier(text, float8[], jsonb) IS
    'For one row: what the model expects of each feature, and its share of the reconstruction error and of T2.';
