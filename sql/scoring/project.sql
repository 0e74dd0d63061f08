-- One row at a time, by plain arithmetic: generating and planning a query would cost more than it saves.

-- NULL for a group that the model does not have.
CREATE OR REPLACE FUNCTION madpca._find_fit(stored madpca._models, key jsonb) RETURNS madpca._fits
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fit madpca._fits;
    stored_key jsonb;
BEGIN
    SELECT f.mean[:], f.mean_residual[:], f.scale[:], f.components[:], f.eigenvalues[:f.n_components], f.n_components
    INTO fit.mean, fit.mean_residual, fit.scale, fit.components, fit.eigenvalues, fit.n_components
    FROM madpca._fits f
    WHERE f.model = stored.model AND jsonb_hash(f.group_key) = jsonb_hash(key) AND f.group_key = key
        AND f.n_components > 0;
    IF FOUND THEN
        RETURN fit;
    END IF;
    stored_key := madpca._stored_key(stored.model, key);
    RETURN CASE WHEN stored_key <> key THEN madpca._find_fit(stored, stored_key) END;
END $$;

-- The name, for a client that has laid out a row by the model as it read it. A replaced model may take another row.
CREATE OR REPLACE FUNCTION madpca._model_taking(name text, inputs jsonb) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT madpca._models := madpca._find_model(name);
BEGIN
    IF madpca._inputs_of(stored.columns, stored.is_array, stored.options) <> inputs - 'key_types'
        OR stored.key_types <> nullif(inputs -> 'key_types', 'null')
    THEN
        RAISE object_not_in_prerequisite_state USING HINT = 'Read it again with db.model.',
            MESSAGE = format('model "%s" has other features or group columns than when it was read', name);
    END IF;
    RETURN name;
END $$;

-- The row less its center, over its scale. NULL if a value is missing and the model does not fill it in.
CREATE OR REPLACE FUNCTION madpca._standardize(model madpca._models, fit madpca._fits, x float8[])
RETURNS float8[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_centered CONSTANT boolean := (model.options -> 'center')::boolean;
BEGIN
    IF x IS NULL OR fit.mean IS NULL THEN
        RETURN NULL;
    ELSIF array_ndims(x) <> 1 OR cardinality(x) <> cardinality(fit.mean) THEN
        RAISE array_subscript_error USING HINT = 'Give the values in the order of the relation features.',
            MESSAGE = format('model "%s" needs %s, not %s', model.model,
                madpca._counted(cardinality(fit.mean), 'value'),
                CASE WHEN array_ndims(x) > 1 THEN array_dims(x) ELSE cardinality(x)::text END);
    ELSIF x && '{Infinity, -Infinity}' THEN
        PERFORM madpca._refuse_infinite_row(x[:], model.columns, model.is_array);
    ELSIF ('NaN' = ANY (x)) IS NOT FALSE AND model.options ->> 'missing' IS DISTINCT FROM 'mean' THEN
        RETURN NULL;
    END IF;
    RETURN CASE WHEN is_centered THEN madpca._deviations(x[:], fit.mean, fit.mean_residual, NULL, fit.scale)
                ELSE madpca._deviations(x[:], NULL, NULL, fit.mean, fit.scale) END;
END $$;
