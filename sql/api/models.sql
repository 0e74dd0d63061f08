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
    WHERE v.recipe ->> 'model' = model AND v.has_a_say;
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
    d record;
BEGIN
    d := madpca._read_document(document, model);
    PERFORM madpca._publish(d.imported, d.fits, replace);
    RETURN (d.imported).model;
END $$;
COMMENT ON FUNCTION madpca.import_model IS
    'Stores the model in a document from export_model, under its own name or the given one, and returns the name.';
