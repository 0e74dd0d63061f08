-- The functions that score one row.

CREATE OR REPLACE FUNCTION madpca.project(model text, x float8[], group_key jsonb DEFAULT '{}') RETURNS float8[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT madpca._models := madpca._find_model(model);
    n CONSTANT record := madpca._find_numbers(model, stored.options, group_key);
    z CONSTANT float8[] := madpca._standardize(stored, n, x);
BEGIN
    IF stored.options ? 'kinds' THEN
        PERFORM madpca._refuse_kinds(stored, 'project');
    END IF;
    RETURN madpca._scores_of(n, z);
END $$;
COMMENT ON FUNCTION madpca.project(text, float8[], jsonb) IS
    'The scores of one row, whose values follow features.position. NULL for a missing value or an unknown group.';

CREATE OR REPLACE FUNCTION madpca.explain_outlier(model text, x float8[], group_key jsonb DEFAULT '{}')
RETURNS TABLE (feature text, value float8, expected float8, error_share float8, t2_share float8)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT madpca._models := madpca._find_model(model);
    n CONSTANT record := madpca._find_numbers(model, stored.options || '{"whiten": true}', group_key);
    z CONSTANT float8[] := madpca._standardize(stored, n, x);
BEGIN
    IF stored.options ? 'kinds' THEN
        PERFORM madpca._refuse_kinds(stored, 'explain_outlier');
    ELSIF z IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = CASE WHEN n.width IS NULL
            THEN format('model "%s" has no group %s', model, group_key) ELSE 'the row has a missing value' END;
    END IF;
    RETURN QUERY SELECT * FROM madpca._explain_row(stored, n, x, z);
END $$;
COMMENT ON FUNCTION madpca.explain_outlier(text, float8[], jsonb) IS
    'For one row: what the model expects of each feature, and its share of the reconstruction error and of T2.';
