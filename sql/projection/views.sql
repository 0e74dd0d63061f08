-- Views made by apply follow their model. Each names its model and options inside its own definition,
-- so no list of views can go out of date through a rename, a drop or a restore.

-- The mark in a view's definition: JSON, in hexadecimal so that it reads back the same under any setting.
CREATE OR REPLACE FUNCTION @extschema@._made_by_apply(recipe text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN true;

CREATE OR REPLACE FUNCTION @extschema@._write_view(
    name text, relation oid, caller_path text, given jsonb, create_sql text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT record := @extschema@._read_model(name);
    built CONSTANT record := @extschema@._scores_query(stored.model, stored.fits,
        format('(SELECT * FROM @extschema@._fits WHERE model = %L AND n_components > 0)', name),
        relation, caller_path, given);
    recipe CONSTANT jsonb := built.settled || jsonb_build_object('model', name);
BEGIN
    EXECUTE format('%s AS %s WHERE @extschema@._made_by_apply(%L)',
        create_sql, built.query, encode(convert_to(recipe::text, 'UTF8'), 'hex'));
END $$;

CREATE OR REPLACE FUNCTION @extschema@._views_of(name text) RETURNS TABLE (view regclass, source oid, recipe jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT r.ev_class::regclass, (
            SELECT used.refobjid FROM pg_depend used JOIN pg_class c ON c.oid = used.refobjid
            WHERE used.classid = r.tableoid AND used.objid = r.oid AND used.refclassid = c.tableoid
                AND c.oid <> r.ev_class
            ORDER BY c.reltype = pg_typeof(NULL::@extschema@._fits) LIMIT 1),
        marked.recipe
    FROM pg_proc f
    JOIN pg_depend d ON d.refclassid = f.tableoid AND d.refobjid = f.oid
    JOIN pg_rewrite r ON d.classid = r.tableoid AND d.objid = r.oid,
        LATERAL (SELECT convert_from(decode(substring(
            pg_get_viewdef(r.ev_class) FROM '_made_by_apply"?[(]''([0-9a-f]+)''[^'']*$'), 'hex'),
                'UTF8')::jsonb) AS marked(recipe)
    WHERE f.proname = '_made_by_apply' AND f.pronamespace = @extschema@._schema() AND marked.recipe ->> 'model' = name
    ORDER BY r.ev_class;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._refresh_views(name text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v record;
BEGIN
    FOR v IN SELECT * FROM @extschema@._views_of(name) LOOP
        BEGIN
            PERFORM @extschema@._write_view(name, v.source, current_setting('search_path'), v.recipe, format(
                'CREATE OR REPLACE VIEW %s %s', v.view,
                (SELECT 'WITH (' || array_to_string(reloptions, ', ') || ')' FROM pg_class WHERE oid = v.view)));
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported THEN
            RAISE dependent_objects_still_exist USING
                HINT = format('Its owner, %s, can drop the view, and apply again afterwards.',
                              (SELECT relowner::regrole FROM pg_class WHERE oid = v.view)),
                MESSAGE = format('cannot change model "%s", because view %s could not follow: %s', name, v.view,
                    SQLERRM);
        END;
    END LOOP;
END $$;
