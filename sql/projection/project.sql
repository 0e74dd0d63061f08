-- One row at a time, by plain arithmetic: generating and planning a query would cost more than it saves.

-- NULL for a group that the model does not have.
CREATE OR REPLACE FUNCTION @extschema@._find_fit(stored @extschema@._models, key jsonb) RETURNS @extschema@._fits
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fit @extschema@._fits;
    stored_key jsonb;
BEGIN
    SELECT f.mean[:], f.mean_residual[:], f.scale[:], f.components[:], f.eigenvalues[:f.n_components], f.n_components
    INTO fit.mean, fit.mean_residual, fit.scale, fit.components, fit.eigenvalues, fit.n_components
    FROM @extschema@._fits f
    WHERE f.model = stored.model AND jsonb_hash(f.group_key) = jsonb_hash(key) AND f.group_key = key
        AND f.n_components > 0;
    IF FOUND THEN
        RETURN fit;
    END IF;
    stored_key := @extschema@._stored_key(stored.model, key);
    RETURN CASE WHEN stored_key <> key THEN @extschema@._find_fit(stored, stored_key) END;
END $$;

-- The name, for a client that has laid out a row by the model as it read it. A replaced model may take another row.
CREATE OR REPLACE FUNCTION @extschema@._model_taking(name text, inputs jsonb) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT @extschema@._models := @extschema@._find_model(name);
BEGIN
    IF @extschema@._inputs_of(stored.columns, stored.is_array, stored.options) <> inputs - 'key_types'
        OR stored.key_types <> nullif(inputs -> 'key_types', 'null')
    THEN
        RAISE object_not_in_prerequisite_state USING HINT = 'Read it again with db.model.',
            MESSAGE = format('model "%s" has other features or group columns than when it was read', name);
    END IF;
    RETURN name;
END $$;

-- The row less its center, over its scale. NULL if a value is missing and the model does not fill it in.
CREATE OR REPLACE FUNCTION @extschema@._standardize(model @extschema@._models, fit @extschema@._fits, x float8[])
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
                @extschema@._counted(cardinality(fit.mean), 'value'),
                CASE WHEN array_ndims(x) > 1 THEN array_dims(x) ELSE cardinality(x)::text END);
    ELSIF x && '{Infinity, -Infinity}' THEN
        PERFORM @extschema@._refuse_infinite_row(x[:], model.columns, model.is_array);
    ELSIF ('NaN' = ANY (x)) IS NOT FALSE AND model.options ->> 'missing' IS DISTINCT FROM 'mean' THEN
        RETURN NULL;
    END IF;
    RETURN CASE WHEN is_centered THEN @extschema@._deviations(x[:], fit.mean, fit.mean_residual, NULL, fit.scale)
                ELSE @extschema@._deviations(x[:], NULL, NULL, fit.mean, fit.scale) END;
END $$;

CREATE OR REPLACE FUNCTION @extschema@.project(model text, x float8[], group_key jsonb DEFAULT '{}') RETURNS float8[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT @extschema@._models := @extschema@._find_model(model);
    fit CONSTANT @extschema@._fits := @extschema@._find_fit(stored, group_key);
    scores CONSTANT float8[] := @extschema@._row_scores(fit.components, @extschema@._standardize(stored, fit, x));
BEGIN
    RETURN CASE WHEN (stored.options -> 'whiten')::boolean THEN @extschema@._each_over(scores, @extschema@._roots(fit.eigenvalues))
                ELSE scores END;
END $$;
COMMENT ON FUNCTION @extschema@.project(text, float8[], jsonb) IS
    'The scores of one row, whose values follow features.position. NULL for a missing value or an unknown group.';

CREATE OR REPLACE FUNCTION @extschema@.explain_outlier(model text, x float8[], group_key jsonb DEFAULT '{}')
RETURNS TABLE (feature text, value float8, expected float8, error_share float8, t2_share float8)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT @extschema@._models := @extschema@._find_model(model);
    fit CONSTANT @extschema@._fits := @extschema@._find_fit(stored, group_key);
    z CONSTANT float8[] := @extschema@._standardize(stored, fit, x);
    scores CONSTANT float8[] := @extschema@._row_scores(fit.components, z);
    components CONSTANT float8[] := fit.components;
    residuals CONSTANT float8[] := @extschema@._row_residuals(components, z, scores);
    t2_parts float8[] := array_fill(0::float8, ARRAY[coalesce(cardinality(z), 0)]);
BEGIN
    IF z IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = CASE WHEN fit.mean IS NULL
            THEN format('model "%s" has no group %s', model, group_key) ELSE 'the row has a missing value' END;
    END IF;
    FOR c IN 1 .. fit.n_components LOOP
        CONTINUE WHEN fit.eigenvalues[c] = 0;
        FOR j IN 1 .. cardinality(z) LOOP
            t2_parts[j] := t2_parts[j] + @extschema@._times(scores[c] / sqrt(fit.eigenvalues[c]), components[c][j]);
        END LOOP;
    END LOOP;
    RETURN QUERY
    SELECT u.name, u.given, coalesce(nullif(u.given, 'NaN'), u.mean) - @extschema@._times(u.residual, u.scale),
        -- With every component kept, what is left is rounding.
        CASE WHEN fit.n_components < cardinality(z) THEN @extschema@._over(s.error, sum(s.error) OVER ()) ELSE 0 END,
        @extschema@._over(s.t2, sum(s.t2) OVER ())
    FROM unnest(@extschema@._feature_names(stored.columns, stored.is_array, cardinality(z)),
                x, fit.mean, fit.scale, residuals, t2_parts) AS u(name, given, mean, scale, residual, t2_part),
        LATERAL (VALUES (@extschema@._times(u.residual, u.residual),
            @extschema@._times(u.t2_part, u.t2_part))) AS s(error, t2)
    ORDER BY 4 DESC, 5 DESC;
END $$;
COMMENT ON FUNCTION @extschema@.explain_outlier(text, float8[], jsonb) IS
    'For one row: what the model expects of each feature, and its share of the reconstruction error and of T2.';
