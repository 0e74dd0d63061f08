-- Views made by apply. Each names its model and options inside its own definition, so no list of views can go
-- out of date through a rename, a drop or a restore.

-- The mark in a view's definition: JSON, in hexadecimal so that it reads back the same under any setting.
CREATE OR REPLACE FUNCTION madpca._made_by_apply(recipe text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN true;

-- Creates the view or replaces its query, which keeps its grants and options. given holds the options of apply.
CREATE OR REPLACE FUNCTION madpca._write_view(
    name text, target text, relation oid, caller_path text, given jsonb, column_names text[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    stored CONSTANT record := madpca._read_model(name);
    model CONSTANT madpca._models := stored.model;
    built CONSTANT record := madpca._scores_query(model, stored.fits, relation, caller_path, given, is_view => true);
    recipe CONSTANT jsonb := built.settled || jsonb_build_object('model', name,
        'inputs', madpca._inputs_of(model.columns, model.is_array, model.options), 'key_types', model.key_types);
BEGIN
    EXECUTE format('CREATE OR REPLACE VIEW %s %s %s AS %s WHERE madpca._made_by_apply(%L)', target,
        '(' || nullif(madpca._commas(madpca._each('%I', column_names)), '') || ')',
        (SELECT 'WITH (' || array_to_string(reloptions, ', ') || ')' FROM pg_class WHERE oid = to_regclass(target)),
        built.query, encode(convert_to(recipe::text, 'UTF8'), 'hex'));
END $$;

-- The mark in a view's definition, or NULL if it is not one that apply wrote.
CREATE OR REPLACE FUNCTION madpca._recipe_in(definition text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    recipe jsonb;
BEGIN
    recipe := convert_from(decode(
        substring(split_part(definition, '_made_by_apply', -1) FROM '^"?[(]''([0-9a-f]+)'''), 'hex'), 'UTF8')::jsonb;
    RETURN CASE WHEN jsonb_typeof(recipe -> 'keep') = 'array' THEN recipe END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

-- The views of apply. The planner inlines this, so a caller that asks for one view reads no other's definition.
-- A view of version 0.1.0 holds its model's numbers as constants. has_a_say tells whether a view may stop a change of
-- its model: that of a role which may only read models may not.
CREATE OR REPLACE FUNCTION madpca._views() RETURNS TABLE (
    view regclass, owner regrole, source oid, recipe jsonb, has_constants boolean, has_a_say boolean, is_edited boolean)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT v.oid::regclass, v.relowner::regrole, (
            SELECT used.refobjid FROM pg_depend used
            WHERE used.classid = r.tableoid AND used.objid = r.oid AND used.refclassid = v.tableoid
                AND used.refobjid <> v.oid
            ORDER BY used.refobjid IN (SELECT own.relation FROM madpca._own_relations() AS own WHERE holds_data) LIMIT 1),
        recipe, NOT recipe ? 'inputs',
        NOT recipe ? 'inputs' OR has_table_privilege(v.relowner, madpca._models_table(), 'INSERT'),
        -- A user has added a condition, or changed a kept column. Writing the view again would show what that hid.
        split_part(definition, '_made_by_apply', -1) !~ '^"?[(]''[0-9a-f]+''::"?text"?[)];$'
            OR jsonb_array_length(recipe -> 'keep') <> (
                SELECT count(*) FROM regexp_matches(split_part(definition, chr(10) || '   FROM ', 1),
                    '^ ?(SELECT|  ) ("?r"?[.])?"?c[0-9]+"?( AS |,$)', 'gn'))
    FROM pg_depend d
    JOIN pg_rewrite r ON d.classid = r.tableoid AND d.objid = r.oid
    JOIN pg_class v ON v.oid = r.ev_class,
        pg_get_viewdef(v.oid) AS definition, madpca._recipe_in(definition) AS recipe
    WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = (SELECT madpca._function('_made_by_apply'))
      AND recipe IS NOT NULL
    ORDER BY v.oid;
END;

CREATE OR REPLACE FUNCTION madpca._check_is_unedited(is_edited boolean) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_edited THEN
        RAISE feature_not_supported USING MESSAGE = 'its definition was edited after apply made it';
    END IF;
END $$;

-- What a view lacks, to give what apply would now give: 'nothing', 'speed', 'columns' or 'query'.
CREATE OR REPLACE FUNCTION madpca._view_lacks(recipe jsonb, model madpca._models, fits madpca._fits[])
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    size CONSTANT record := madpca._model_size(fits);
    k CONSTANT integer := least(size.k, (recipe ->> 'n_components')::integer);
BEGIN
    RETURN CASE
        WHEN recipe -> 'inputs' IS DISTINCT FROM madpca._inputs_of(model.columns, model.is_array, model.options)
            OR coalesce(recipe -> 'key_types', 'null') <> coalesce(model.key_types, 'null')
            OR size.width > (recipe -> 'width')::integer
            OR size.width < (recipe -> 'width')::integer AND model.options -> 'group_by' = '[]'
            OR (recipe -> 'is_single')::boolean AND NOT madpca._has_weights(model.model) THEN 'query'
        WHEN recipe ->> 'layout' = 'columns' AND k <> (recipe -> 'k')::integer
            OR recipe ->> 'layout' = 'vector' AND NOT (recipe -> 'is_ragged')::boolean
                AND (k <> (recipe -> 'k')::integer OR size.sizes_differ) THEN 'columns'
        WHEN k > (recipe -> 'k')::integer THEN 'speed'
        ELSE 'nothing' END;
END $$;

-- A view follows new numbers by itself. One whose columns no longer suit the model is written again, or stops the
-- change. Where neither is allowed, it keeps its columns, or fails when it is queried.
CREATE OR REPLACE FUNCTION madpca._refresh_views(model madpca._models, fits madpca._fits[]) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v record;
    lacking text;
BEGIN
    FOR v IN SELECT * FROM madpca._views() WHERE recipe ->> 'model' = model.model LOOP
        lacking := madpca._view_lacks(v.recipe, model, fits);
        CONTINUE WHEN lacking = 'nothing';
        IF lacking = 'speed' THEN
            RAISE NOTICE 'view % follows the new components, and is slower until it is applied again', v.view;
        ELSIF v.has_a_say AND (v.has_constants OR pg_has_role(v.owner, 'USAGE')) THEN
            BEGIN
                PERFORM madpca._check_is_unedited(v.is_edited);
                PERFORM madpca._write_view(
                    model.model, madpca._qualified(v.view), v.source, current_setting('search_path'), v.recipe);
            EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported THEN
                RAISE dependent_objects_still_exist USING
                    MESSAGE = format('cannot change model "%s", because view %s could not follow: %s',
                        model.model, v.view, SQLERRM),
                    HINT = format('Its owner, %s, can %sdrop the view and apply again afterwards.',
                        v.owner, CASE WHEN v.has_constants AND SQLSTATE = '42501' THEN 'call upgrade_outputs, or ' END);
            END;
        ELSE
            RAISE NOTICE 'view % was made for other columns, and its owner, %, should apply it again', v.view, v.owner;
        END IF;
    END LOOP;
END $$;
