-- Putting a model in its place, and keeping all that depends on it right.

CREATE OR REPLACE FUNCTION madpca._check_name_free(name text, replace boolean) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM madpca._check_can_write();
    PERFORM madpca._check_option(coalesce(length(name) BETWEEN 1 AND 200, false),
        'model', name, 'a name of 1 to 200 characters');
    IF replace IS NOT TRUE AND EXISTS (SELECT FROM madpca._models WHERE model = name) THEN
        RAISE duplicate_object USING MESSAGE = format('model "%s" already exists', name),
            HINT = 'Set replace to overwrite it, or choose another name.';
    END IF;
    PERFORM madpca._check_feeds_no_column(name, 'change');
END $$;

CREATE OR REPLACE FUNCTION madpca._publish(new madpca._models, fits madpca._fits[], replace boolean) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    existed boolean;
BEGIN
    PERFORM madpca._lock_model(new.model);
    PERFORM madpca._check_name_free(new.model, replace);
    IF new.column_types IS NULL AND new.key_types IS NULL THEN
        new := madpca._with_types(new, ARRAY(SELECT group_key FROM unnest(fits)));
    END IF;
    new.digest := madpca._digest(new, fits);
    PERFORM madpca._check_digest(l, new.digest) FROM madpca._all_links() l WHERE l.model = new.model;
    existed := madpca._store(new, fits);
    PERFORM madpca._store_weights(new, fits);
    IF existed THEN
        PERFORM madpca._refresh_views(new, fits);
    END IF;
END $$;
