-- One row at a time, by plain arithmetic: generating and planning a query would cost more than it saves.

-- Without mean and std_devs, which scores do not need. All are NULL for an unknown group.
CREATE OR REPLACE FUNCTION madpca._find_numbers(name text, options jsonb, key jsonb) RETURNS madpca._numbers
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbers madpca._numbers;
    stored_key jsonb;
BEGIN
    SELECT n.width, n.k, n.fills, NULL, n.scale, n.center, n.residual, n.gap, n.components, NULL, n.divisors
    INTO numbers FROM madpca._fits f,
        madpca._fit_numbers(options, f.mean, f.mean_residual, f.scale, f.components, f.eigenvalues, f.n_components) n
    WHERE f.model = name AND jsonb_hash(f.group_key) = jsonb_hash(key) AND f.group_key = key
        AND f.n_components > 0;
    IF FOUND THEN
        RETURN numbers;
    END IF;
    stored_key := madpca._stored_key(name, key);
    RETURN CASE WHEN stored_key <> key THEN madpca._find_numbers(name, options, stored_key) ELSE numbers END;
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

-- Whether a row gets scores. An infinity or another length is an error.
CREATE OR REPLACE FUNCTION madpca._can_score(model madpca._models, n madpca._numbers, x float8[]) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF x IS NULL OR n.width IS NULL THEN
        RETURN false;
    ELSIF array_ndims(x) <> 1 OR cardinality(x) <> n.width THEN
        RAISE array_subscript_error USING HINT = 'Give the values in the order of the relation features.',
            MESSAGE = format('model "%s" needs %s, not %s', model.model,
                madpca._counted(n.width, 'value'),
                CASE WHEN array_ndims(x) > 1 THEN array_dims(x) ELSE cardinality(x)::text END);
    ELSIF x && '{Infinity, -Infinity}' THEN
        PERFORM madpca._refuse_infinite_row(x[:], model.columns, model.is_array);
    END IF;
    RETURN n.fills OR ('NaN' = ANY (x)) IS FALSE;
END $$;

-- The row less its center, over its scale, or NULL if it gets no scores. A whole row is spared the call of _can_score.
CREATE OR REPLACE FUNCTION madpca._standardize(model madpca._models, n madpca._numbers, x float8[]) RETURNS float8[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN array_ndims(x) = 1 AND cardinality(x) = (n).width AND 'Infinity' > ALL (x) AND '-Infinity' < ALL (x)
    OR madpca._can_score(model, n, x) THEN madpca._deviations(x[:], (n).center, (n).residual, (n).gap, (n).scale) END;

CREATE OR REPLACE FUNCTION madpca._scores_of(n madpca._numbers, z float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN (n).divisors IS NULL THEN madpca._row_scores((n).components, z)
            ELSE madpca._each_over(madpca._row_scores((n).components, z), (n).divisors) END;

-- The rows of explain_outlier, for the row x, which is z when standardized. The numbers must whiten.
CREATE OR REPLACE FUNCTION madpca._explain_row(stored madpca._models, n madpca._numbers, x float8[], z float8[])
RETURNS TABLE (feature text, value float8, expected float8, error_share float8, t2_share float8)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    components CONSTANT float8[] := n.components;
    scores CONSTANT float8[] := madpca._row_scores(components, z);
    residuals CONSTANT float8[] := madpca._row_residuals(components, z, scores);
    -- The whitened scores, turned back into features. They come out negated, but only their squares count.
    t2_parts CONSTANT float8[] := madpca._row_residuals(
        components, array_fill(0::float8, ARRAY[cardinality(z)]), madpca._each_over(scores, n.divisors));
BEGIN
    RETURN QUERY
    SELECT u.name, u.given, coalesce(nullif(u.given, 'NaN'), u.mean) - madpca._times(u.residual, u.scale),
        -- With every component kept, what is left is rounding.
        CASE WHEN n.k < cardinality(z) THEN madpca._over(s.error, sum(s.error) OVER ()) ELSE 0 END,
        madpca._over(s.t2, sum(s.t2) OVER ())
    FROM unnest(madpca._feature_names(stored.columns, stored.is_array, cardinality(z)),
                x, coalesce(n.center, n.gap), n.scale, residuals, t2_parts)
        AS u(name, given, mean, scale, residual, t2_part),
        LATERAL (VALUES (madpca._times(u.residual, u.residual),
            madpca._times(u.t2_part, u.t2_part))) AS s(error, t2)
    ORDER BY 4 DESC, 5 DESC;
END $$;
