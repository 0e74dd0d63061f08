-- Between MADlib's model tables and stored models.

CREATE OR REPLACE FUNCTION madpca._madlib_import(
    name text, pc_table text, caller_path text, features text[], replace boolean) RETURNS SETOF madpca.variance
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT record := madpca._madlib_read(pc_table, caller_path);
    model madpca._models := stored.model;
    fits madpca._fits[] := stored.fits;
    widths CONSTANT integer[] := ARRAY(SELECT DISTINCT cardinality(mean) FROM unnest(fits) ORDER BY 1);
BEGIN
    IF features IS NULL AND model.columns IS NULL THEN
        RAISE NOTICE '% does not name its features, so the model reads the array column "row_vec"', model.source
            USING HINT = 'Give other names in features.';
        model.columns := '{row_vec}';
        model.is_array := true;
    ELSIF features IS NOT NULL THEN
        model.columns := ARRAY(SELECT unnest(features));
        model.is_array := cardinality(features) = 1 AND (widths <> '{1}' OR model.is_array IS TRUE);
    END IF;
    PERFORM madpca._check_option(
        (SELECT count(DISTINCT c) FROM unnest(model.columns) AS c) = cardinality(model.columns)
            AND (model.is_array OR widths = ARRAY[cardinality(model.columns)]),
        'features', model.columns, 'one array column' || CASE WHEN cardinality(widths) = 1
            THEN format(' or %s', madpca._counted(widths[1], 'different column')) ELSE '' END);
    FOR i IN 1 .. cardinality(fits) LOOP
        fits[i].model := name;
    END LOOP;
    IF EXISTS (SELECT FROM unnest(fits) AS f WHERE NOT madpca._madlib_is_vector(
        f.eigenvalues[:f.n_components] || f.total_variance, f.n_components + 1))
    THEN
        RAISE data_exception USING MESSAGE = format('%s lacks a std_dev or a proportion', model.source);
    ELSIF EXISTS (SELECT FROM unnest(fits) AS f WHERE NOT madpca._is_orthonormal(f.components, 1e-4)) THEN
        RAISE WARNING 'the components in % are not orthonormal', model.source
            USING HINT = 'MADlib gives wrong ones on data with redundant columns. Train the model again.';
    END IF;
    model.model := name;
    model.method := 'madlib';
    model.solver := 'madlib';
    model.created_at := now();
    model.updated_at := now();
    PERFORM madpca._publish(model, fits, replace);
    RETURN QUERY SELECT * FROM madpca.variance v WHERE v.model = name ORDER BY group_key, component;
END $$;

CREATE OR REPLACE FUNCTION madpca.import_madlib(
    model text, pc_table text, features text[] DEFAULT NULL, replace boolean DEFAULT false)
RETURNS SETOF madpca.variance
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN QUERY SELECT * FROM madpca._madlib_import(model, pc_table, madpca._caller_path(), features, replace);
END $$;
COMMENT ON FUNCTION madpca.import_madlib IS
    'Stores the model in MADlib''s tables pc_table and <pc_table>_mean, and returns its rows of variance.';

-- A stored key is JSON. Its type is the one that the model recorded, and otherwise what the JSON shows.
CREATE OR REPLACE FUNCTION madpca._madlib_key_column(
    model madpca._models, fits madpca._fits[], key text) RETURNS madpca._column
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c madpca._column;
BEGIN
    c.name := key;
    c.key_type := coalesce(
        madpca._type_name((madpca._recorded_type(model.key_types -> key)).oid)
            || coalesce(' COLLATE ' || madpca._loose_collation(model.key_types -> key ->> 'collation'), ''),
        (SELECT CASE string_agg(DISTINCT nullif(jsonb_typeof(group_key -> key), 'null'), ' ')
            WHEN 'string' THEN 'pg_catalog.text' WHEN 'number' THEN 'numeric' WHEN 'boolean' THEN 'boolean'
            ELSE 'pg_catalog.jsonb' END
         FROM unnest(fits)));
    c.type := c.key_type;
    RETURN c;
END $$;

CREATE OR REPLACE FUNCTION madpca._madlib_export(name text, pc_table text, caller_path text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT record := madpca._read_model(name);
    model CONSTANT madpca._models := stored.model;
    options CONSTANT madpca._options := madpca._read_options(model.options);
    fits madpca._fits[] := stored.fits;
    source madpca._source;
    outputs madpca._madlib_outputs;
BEGIN
    IF model.options ? 'kinds' THEN
        PERFORM madpca._refuse_kinds(model, 'MADlib');
    ELSIF options.whiten THEN
        RAISE feature_not_supported USING HINT = 'Refit it with whiten => false, and export that.',
            MESSAGE = format('model "%s" whitens its scores, which MADlib''s tables cannot express', name);
    ELSIF options.scale THEN
        RAISE NOTICE 'model "%" scales its features; MADlib''s own pca_project would ignore column_scale', name;
    END IF;
    FOR i IN 1 .. CASE WHEN options.center THEN 0 ELSE cardinality(fits) END LOOP
        fits[i].mean := array_fill(0::float8, ARRAY[cardinality(fits[i].mean)]);
    END LOOP;
    source.caller_path := caller_path;
    source.is_array := model.is_array;
    source.features := ARRAY(
        SELECT jsonb_populate_record(NULL::madpca._feature, jsonb_build_object('name', c))
        FROM unnest(model.columns) AS c);
    source.groups := ARRAY(
        SELECT madpca._madlib_key_column(model, fits, key) FROM unnest(options.group_by) AS key);
    outputs := madpca._madlib_claim(caller_path, pc_table, NULL, NULL, '_mean');
    PERFORM madpca._madlib_write(outputs, source, fits, options.scale);
    PERFORM madpca._madlib_limit_grants(outputs, madpca._models_table());
END $$;

CREATE OR REPLACE FUNCTION madpca.export_madlib(model text, pc_table text) RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    PERFORM madpca._madlib_export(model, pc_table, madpca._caller_path());
END $$;
COMMENT ON FUNCTION madpca.export_madlib IS
    'Writes a stored model as MADlib''s tables pc_table and <pc_table>_mean, for pca_project.';
