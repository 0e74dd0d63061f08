-- A model as one JSON document, to move it between databases.

-- Packed, the products are one string, and so is each component.
CREATE OR REPLACE FUNCTION madpca._group_json(fit madpca._fits, is_packed boolean) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    components CONSTANT float8[] := fit.components;
    packed jsonb := '{}';
BEGIN
    IF is_packed THEN
        packed := jsonb_strip_nulls(jsonb_build_object(
            'products', madpca._packed(fit.products),
            'components', (SELECT jsonb_agg(madpca._packed(components[c:c]))
                           FROM generate_subscripts(components, 1) AS c)));
        fit.products := NULL;
        fit.components := NULL;
    END IF;
    RETURN to_jsonb(fit) - 'model' || packed;
END $$;

CREATE OR REPLACE FUNCTION madpca._group_from_json(document jsonb, model text) RETURNS madpca._fits
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fit madpca._fits;
BEGIN
    IF jsonb_typeof(document #> '{components, 0}') = 'string' OR jsonb_typeof(document -> 'products') = 'string' THEN
        fit := jsonb_populate_record(fit, document - '{products, components}'::text[]);
        fit.products := madpca._unpacked(document ->> 'products');
        fit.components := (SELECT array_agg(madpca._unpacked(packed))
                           FROM jsonb_array_elements_text(nullif(document -> 'components', 'null')) AS packed);
    ELSE
        fit := jsonb_populate_record(fit, document);
    END IF;
    fit.model := model;
    RETURN fit;
END $$;

-- The digest covers the values as read back, so reformatting the JSON does not change it.
-- Version 1 never packs its numbers, and knows nothing of the columns' types.
CREATE OR REPLACE FUNCTION madpca._document(
    model madpca._models, fits madpca._fits[], version integer DEFAULT 2) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET TimeZone = 'UTC' AS $$
DECLARE
    -- Both belong to the format. So many packed numbers fill the 256 MB that a jsonb can hold.
    most_plain CONSTANT integer := 1000000;
    most_packed CONSTANT integer := 25000000;
    size CONSTANT bigint := (
        SELECT sum(coalesce(cardinality(products), 0) + coalesce(cardinality(components), 0)) FROM unnest(fits));
    settings jsonb := jsonb_build_array(
        model.columns, model.is_array, madpca._model_options(madpca._read_options(model.options)));
    groups jsonb;
    digest text;
BEGIN
    IF size > most_packed THEN
        RAISE program_limit_exceeded USING HINT = 'Refit it with fewer components, or move it with pg_dump.',
            MESSAGE = format('the model has %s numbers, but a document holds at most %s', size, most_packed);
    ELSIF version > 1 THEN
        settings := settings || jsonb_build_array(model.column_types, model.key_types, model.column_bits);
    END IF;
    groups := (SELECT jsonb_agg(madpca._group_json(f, version > 1 AND size > most_plain) ORDER BY f.group_number)
               FROM unnest(fits) AS f);
    digest := encode(sha256(convert_to(settings::text
        || (SELECT jsonb_agg(g - 'group_key') FROM jsonb_array_elements(groups) AS g)::text, 'UTF8')), 'hex');
    RETURN jsonb_build_object('format', 'madpca model', 'version', version,
        'model', to_jsonb(model) - '{digest, last_filled_at}'::text[], 'groups', groups, 'sha256', digest);
END $$;

-- Version 1 has no accuracy but that of the solver "randomized". What may have been single precision counts as such.
CREATE OR REPLACE FUNCTION madpca._with_assumed_tolerance(model madpca._models, width integer)
RETURNS madpca._models
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    options CONSTANT madpca._options := madpca._read_options(model.options);
    in_single CONSTANT boolean := model.is_array AND model.solver = 'covariance' AND options.weights IS NULL
        AND (model.method = 'blocks' OR model.method IN ('numpy', 'client') AND options.group_by = '{}'
             AND width >= 256 AND options.n_components <= width / 2);
BEGIN
    model.options := jsonb_build_object('tolerance', madpca._product_tolerance(in_single)) || model.options;
    RETURN model;
END $$;

-- Checks the document, and returns its model, renamed if a name is given.
CREATE OR REPLACE FUNCTION madpca._read_document(
    document jsonb, name text, OUT imported madpca._models, OUT fits madpca._fits[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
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
        imported.model := coalesce(name, imported.model);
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
    ELSIF version = 1 AND imported.solver <> 'madlib' THEN
        imported := madpca._with_assumed_tolerance(imported, cardinality(fits[1].mean));
    END IF;
END $$;
