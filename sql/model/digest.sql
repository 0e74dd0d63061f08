-- A fingerprint of all that a model's scores depend on, by which a filled column knows its model.

-- The hashes are PostgreSQL's own, which hash partitioning keeps the same in every version. They take -0 for 0
-- and ignore an array's bounds, as the JSON of an export does. The digests in users' triggers depend on this recipe.
CREATE OR REPLACE FUNCTION madpca._digest(model madpca._models, fits madpca._fits[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settings CONSTANT jsonb := jsonb_build_array(model.columns, model.is_array, model.options -> 'center',
        model.options -> 'whiten', model.options ->> 'missing' IS NOT DISTINCT FROM 'mean')
        || coalesce(model.options -> 'kinds', '[]');
    groups CONSTANT text[] := ARRAY(
        SELECT concat_ws(' ', jsonb_hash_extended(f.group_key, 0), hash_array_extended(f.mean, 0),
            hash_array_extended(f.mean_residual, 0), hash_array_extended(f.scale, 0),
            hash_array_extended(f.components, 0), hash_array_extended(f.eigenvalues[:f.n_components], 0)) COLLATE "C"
        FROM (SELECT (fit).* FROM (SELECT unnest(fits)) AS each_fit(fit)) AS f
        WHERE f.n_components > 0 ORDER BY 1);
BEGIN
    RETURN left(encode(sha256(convert_to(settings::text || groups::text, 'UTF8')), 'hex'), 32);
END $$;

-- NULL if there is no such model, or if a restore has not brought its numbers yet.
CREATE OR REPLACE FUNCTION madpca._stored_digest(name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT coalesce(m.digest, madpca._digest(m, (madpca._read_model(name)).fits))
        FROM madpca._models m
        WHERE m.model = name AND EXISTS (SELECT FROM madpca._fits f WHERE f.model = name));
END $$;

-- For the models that were stored without one. A migration could not do this, since it runs before the functions exist.
UPDATE madpca._models SET digest = madpca._stored_digest(model) WHERE digest IS NULL;
