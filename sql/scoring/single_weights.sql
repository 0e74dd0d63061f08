-- The weights by which pgvector's inner_product scores in single precision. The center is subtracted first, so a
-- score's error is a few roundings of the row's distance from the center, whatever the offset of the data.

-- Whether a fit is wide enough to gain by it, and far from the limits of single precision.
-- Whitening would magnify the roundings in a component that has little of the variance.
CREATE OR REPLACE FUNCTION madpca._suits_single(model madpca._models, fit madpca._fits) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN model.is_array AND fit.n_components > 0 AND cardinality(fit.mean) BETWEEN 32 AND 16000
        AND NOT model.options @> '{"single_precision": false}' AND fit.total_variance BETWEEN 1e-30 AND 1e30
        AND NOT (model.options @> '{"whiten": true}'
                 AND fit.eigenvalues[fit.n_components] < madpca._times(fit.total_variance, 1e-6))
        AND 1e-15 < ALL (fit.scale) AND 1e15 > ALL (fit.scale) AND 1e30 > ALL (fit.mean) AND -1e30 < ALL (fit.mean);
END $$;

-- A score is inner_product(x - the center as a vector, weights) + correction.
CREATE OR REPLACE FUNCTION madpca._single_weights(n madpca._numbers)
RETURNS TABLE (component integer, correction float8, weights real[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scales CONSTANT float8[] := n.scale;
    roundings CONSTANT float8[] := ARRAY(
        SELECT coalesce(madpca._flush(madpca._single(center) - center - residual), 0)
        FROM unnest(n.center, n.residual, scales) AS u(center, residual, scale));
BEGIN
    RETURN QUERY
    -- A slice of a field copies only itself, unlike that of an array variable.
    SELECT c, w.* FROM generate_series(1, n.k) AS c, LATERAL (
        SELECT sum(u.weight * u.rounding), array_agg(u.weight)
        FROM (SELECT madpca._single(madpca._flush(unnest(n.components[c:c])) / unnest(scales)) AS weight,
                  unnest(roundings) AS rounding) AS u) AS w;
END $$;

CREATE OR REPLACE FUNCTION madpca._store_weights(model madpca._models, fits madpca._fits[]) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    fit madpca._fits;
BEGIN
    FOR i IN 1 .. cardinality(fits) LOOP  -- FOREACH would copy the array
        fit := fits[i];
        -- pgvector indexes no more than 4,000 dimensions, even of halfvec.
        CONTINUE WHEN fit.n_components > 4000 OR NOT madpca._suits_single(model, fit);
        INSERT INTO madpca._weights
        SELECT fit.model, fit.group_number, w.*
        FROM madpca._single_weights(madpca._numbers_of(model, fit, fit.n_components)) AS w;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION madpca._has_weights(name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM madpca._weights WHERE model = name);
END $$;
