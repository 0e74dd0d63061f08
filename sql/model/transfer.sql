-- A model as one JSON document, to move it between databases.

-- The digest covers the values as read back, so reformatting the JSON does not change it.
CREATE OR REPLACE FUNCTION @extschema@._document(model @extschema@._models, fits @extschema@._fits[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET TimeZone = 'UTC' AS $$
DECLARE
    groups CONSTANT jsonb := (SELECT jsonb_agg(to_jsonb(f) - 'model' ORDER BY f.group_number) FROM unnest(fits) AS f);
    numbers CONSTANT text := (SELECT jsonb_agg(g - 'group_key') FROM jsonb_array_elements(groups) AS g);
    settings CONSTANT text := jsonb_build_array(
        model.columns, model.is_array, @extschema@._model_options(@extschema@._read_options(model.options)));
BEGIN
    RETURN jsonb_build_object('format', 'madpca model', 'version', 1,
        'model', to_jsonb(model) - '{digest, last_filled_at}'::text[], 'groups', groups,
        'sha256', encode(sha256(convert_to(settings || numbers, 'UTF8')), 'hex'));
END $$;

CREATE OR REPLACE FUNCTION @extschema@.export_model(model text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@._document(@extschema@._find_model(model),
        ARRAY(SELECT f FROM @extschema@._fits f WHERE f.model = export_model.model));
END $$;
COMMENT ON FUNCTION @extschema@.export_model IS 'A model as one versioned JSON document, for import_model.';

CREATE OR REPLACE FUNCTION @extschema@.import_model(
    document jsonb, model text DEFAULT NULL, replace boolean DEFAULT false)
RETURNS text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    imported @extschema@._models;
    fits @extschema@._fits[];
    damage text;
BEGIN
    IF document ->> 'format' IS DISTINCT FROM 'madpca model' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the document is not a madpca model',
            HINT = 'Make one with export_model.';
    ELSIF document -> 'version' IS DISTINCT FROM '1' THEN
        RAISE feature_not_supported USING HINT = 'Upgrade madpca in this database.', MESSAGE = format(
            'the document is of version %s, but this madpca reads version 1', coalesce(document ->> 'version', 'none'));
    END IF;
    BEGIN
        imported := jsonb_populate_record(imported, document -> 'model');
        imported.model := coalesce(model, imported.model);
        fits := ARRAY(
            SELECT jsonb_populate_record(NULL::@extschema@._fits, g || jsonb_build_object('model', imported.model))
            FROM jsonb_array_elements(document -> 'groups') AS g);
        damage := CASE
            WHEN coalesce(@extschema@._document(imported, fits) -> 'sha256' <> document -> 'sha256', true)
                THEN 'its values do not match its sha256'
            WHEN num_nulls(imported.model, imported.source, imported.columns, imported.is_array, imported.options,
                    imported.method, imported.solver, imported.created_at, imported.updated_at) > 0
                THEN 'a field of the model is missing'
            WHEN (SELECT count(DISTINCT group_key) FROM unnest(fits) WHERE jsonb_typeof(group_key) = 'object')
                <> cardinality(fits) THEN 'a group key is missing or repeated' END;
    EXCEPTION WHEN data_exception THEN
        damage := SQLERRM;
    END;
    IF damage IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the document is damaged: ' || damage, HINT = 'Export it again.';
    END IF;
    PERFORM @extschema@._store(imported, fits, replace);
    RETURN imported.model;
END $$;
COMMENT ON FUNCTION @extschema@.import_model IS
    'Stores the model in a document from export_model, under its own name or the given one, and returns the name.';
