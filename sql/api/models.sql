-- Dropping, exporting and importing models.

CREATE OR REPLACE FUNCTION madpca.drop_model(model text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    views text;
BEGIN
    PERFORM madpca._check_can_write();
    PERFORM madpca._lock_model(model);
    PERFORM madpca._find_model(model);
    PERFORM madpca._check_feeds_no_column(model, 'drop');
    SELECT string_agg(v.view::text, ', ') INTO views FROM madpca._views() AS v
    WHERE v.recipe ->> 'model' = model AND madpca._has_a_say(v.owner, v.has_constants);
    IF views IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING HINT = 'Drop the view first.',
            MESSAGE = format('cannot drop model "%s", because view %s uses it', model, views);
    END IF;
    DELETE FROM madpca._models m WHERE m.model = drop_model.model;
END $$;
COMMENT ON FUNCTION madpca.drop_model IS 'Deletes a model. Tables made by apply stay.';

CREATE OR REPLACE FUNCTION madpca.export_model(model text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN madpca._document(madpca._find_model(model),
        ARRAY(SELECT f FROM madpca._fits f WHERE f.model = export_model.model));
END $$;
COMMENT ON FUNCTION madpca.export_model IS 'A model as one versioned JSON document, for import_model.';

CREATE OR REPLACE FUNCTION madpca.import_model(
    document jsonb, model text DEFAULT NULL, replace boolean DEFAULT false)
RETURNS text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    imported madpca._models;
    fits madpca._fits[];
    version integer;
    damage text;
BEGIN
    IF document ->> 'format' IS DISTINCT FROM 'madpca model' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the document is not a madpca model',
            HINT = 'Make one with export_model.';
    ELSIF coalesce(document -> 'version' NOT IN ('1', '2'), true) THEN
        RAISE feature_not_supported USING HINT = 'Upgrade madpca in this database.', MESSAGE = format(
            'the document is of version %s, but this madpca reads versions 1 and 2',
            coalesce(document ->> 'version', 'none'));
    END IF;
    version := (document -> 'version')::integer;
    BEGIN
        imported := jsonb_populate_record(imported, document -> 'model');
        imported.model := coalesce(model, imported.model);
        fits := ARRAY(
            SELECT madpca._group_from_json(g, imported.model)
            FROM jsonb_array_elements(document -> 'groups') AS g);
        damage := CASE
            WHEN coalesce(madpca._document(imported, fits, version) -> 'sha256' <> document -> 'sha256', true)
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
    ELSIF version = 1 THEN
        imported := madpca._with_assumed_tolerance(imported, cardinality(fits[1].mean));
    END IF;
    PERFORM madpca._publish(imported, fits, replace);
    RETURN imported.model;
END $$;
COMMENT ON FUNCTION madpca.import_model IS
    'Stores the model in a document from export_model, under its own name or the given one, and returns the name.';
