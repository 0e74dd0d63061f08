-- The functions that score one row.

CREATE OR REPLACE FUNCTION madpca.project(model text, x float8[], group_key jsonb DEFAULT '{}') RETURNS float8[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN madpca._project(model, x, group_key);
END $$;
COMMENT ON FUNCTION madpca.project(text, float8[], jsonb) IS
    'The scores of one row, whose values follow features.position. NULL for a missing value or an unknown group.';

CREATE OR REPLACE FUNCTION madpca.explain_outlier(model text, x float8[], group_key jsonb DEFAULT '{}')
RETURNS TABLE (feature text, value float8, expected float8, error_share float8, t2_share float8)
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN QUERY SELECT * FROM madpca._explain_row(model, x, group_key);
END $$;
COMMENT ON FUNCTION madpca.explain_outlier(text, float8[], jsonb) IS
    'For one row: what the model expects of each feature, and its share of the reconstruction error and of T2.';
