-- What a model records of the columns that it reads.

-- For whatever takes a row's values as they are, and so could only give wrong scores for a model that names kinds.
CREATE OR REPLACE FUNCTION madpca._refuse_kinds(model madpca._models, taker text) RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE feature_not_supported USING HINT = 'Use apply.', MESSAGE = format(
        '%s takes plain numbers, but model "%s" has the features %s', taker, model.model, model.options -> 'kinds');
END $$;

-- A model of version 0.1.0 has no record of its types. They are those of its source, if its keys bear that out.
CREATE OR REPLACE FUNCTION madpca._with_types(model madpca._models, keys jsonb[]) RETURNS madpca._models
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source madpca._source;
BEGIN
    source := madpca._describe(madpca._find_relation(model.source, ''), '', madpca._read_options(
        jsonb_build_object('features', model.columns, 'group_by', model.options -> 'group_by')));
    PERFORM madpca._keyed_as_model(source, model, keys);
    model.key_types := madpca._key_types(source.groups);
    model.column_types := ARRAY(SELECT type FROM unnest(source.features));
    RETURN model;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception THEN
    RETURN model;
END $$;

-- For the models that were stored without them. Like their digest, this is beyond a migration.
UPDATE madpca._models m SET (column_types, key_types) = (
    SELECT column_types, key_types
    FROM madpca._with_types(m, ARRAY(SELECT group_key FROM madpca._fits f WHERE f.model = m.model)))
WHERE m.column_types IS NULL AND m.key_types IS NULL;
