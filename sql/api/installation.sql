-- What this installation is and can do, and how it is converted or removed.

CREATE OR REPLACE FUNCTION madpca.version() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '@version@';
COMMENT ON FUNCTION madpca.version IS 'The installed version of madpca.';

CREATE OR REPLACE FUNCTION madpca.methods()
RETURNS TABLE (method text, available boolean, how_to_enable text)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT k.method, bool_or(k.is_installed), min(k.how_to_enable)
    FROM madpca._kernels(NULL) WITH ORDINALITY AS k WHERE NOT k.in_client GROUP BY k.method ORDER BY min(k.ordinality);
END $$;
COMMENT ON FUNCTION madpca.methods IS
    'The ways to compute moments in this server, slowest first, and how to get the missing ones.';

-- The installer ends with this. It returns the methods that are available.
CREATE OR REPLACE FUNCTION madpca._report_installation() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    usable CONSTANT text := (SELECT string_agg(method, ', ') FROM madpca.methods() WHERE available);
    lacking record;
BEGIN
    RAISE NOTICE 'madpca % is installed in schema %, with the methods: %',
        madpca.version(), madpca._schema()::regnamespace, usable;
    FOR lacking IN SELECT * FROM madpca.methods() WHERE NOT available LOOP
        RAISE NOTICE 'the faster method "%" is not available. %', lacking.method, lacking.how_to_enable;
    END LOOP;
    RETURN usable;
END $$;

CREATE OR REPLACE FUNCTION madpca.uninstall(force boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    home CONSTANT oid := madpca._schema();
    on_workers CONSTANT text := madpca._on_workers_sql('DO ' || quote_literal(format(
        'BEGIN PERFORM madpca.uninstall(%L); EXCEPTION WHEN invalid_schema_name OR undefined_function THEN END',
            force)));
    propagation CONSTANT text := current_setting('citus.enable_ddl_propagation', true);
    tables CONSTANT text := (SELECT string_agg(relation::text, ', ') FROM madpca._own_relations() WHERE holds_data);
    models text[];
    objects text[];
    kind text;
    names text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('madpca install', 0));
    LOCK TABLE madpca._madpca_installation, madpca._models IN ACCESS EXCLUSIVE MODE;
    PERFORM madpca._leave_user_tables();
    models := ARRAY(SELECT model FROM madpca._models ORDER BY model);
    IF models <> '{}' AND force IS NOT TRUE THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('schema %s still holds models: %s', home::regnamespace, madpca._list(models)),
            HINT = 'Drop them first, or uninstall with force to delete them too.';
    END IF;

    -- Each node of a Citus cluster has an installation of its own.
    PERFORM set_config('citus.enable_ddl_propagation', 'off', true) WHERE propagation IS NOT NULL;
    -- The names come from the catalogs, so that the ledger's text is never run.
    objects := ARRAY(
        SELECT o.name FROM madpca._madpca_installation i, (
            SELECT 'ROUTINE ' || oid::regprocedure, starts_with(proname, '_numpy_') OR proname = '_array_bytes'
            FROM pg_proc WHERE pronamespace = home
            UNION ALL SELECT 'VIEW ' || oid::regclass, false FROM pg_class WHERE relnamespace = home
            UNION ALL SELECT 'TYPE ' || oid::regtype, false FROM pg_type WHERE typnamespace = home
        ) AS o(name, is_for_numpy) WHERE o.name = ANY (i.objects) OR o.is_for_numpy);
    -- Functions return the views' rows, and the views call functions: hence two rounds of routines.
    -- Nothing cascades, so an object of the user's that needs madpca stops the removal.
    FOR kind, names IN
        SELECT o.kind, string_agg(o.name, ', ')
        FROM unnest(objects) AS object,
            LATERAL (VALUES (split_part(object, ' ', 1), substr(object, strpos(object, ' ') + 1))) AS o(kind, name),
            LATERAL (VALUES (CASE
                WHEN o.kind = 'VIEW' THEN 2
                WHEN o.kind = 'TYPE' THEN 4
                WHEN EXISTS (SELECT FROM pg_proc p JOIN pg_class c ON c.reltype = p.prorettype
                             WHERE p.oid = to_regprocedure(o.name) AND c.relkind = 'v') THEN 1
                ELSE 3 END)) AS r(round)
        GROUP BY r.round, o.kind ORDER BY r.round
    LOOP
        EXECUTE format('DROP %s IF EXISTS %s', kind, names);
    END LOOP;
    EXECUTE format('DROP TABLE %s, madpca._madpca_installation', tables);
    PERFORM set_config('citus.enable_ddl_propagation', propagation, true) WHERE propagation IS NOT NULL;
    EXECUTE on_workers;
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS names = PG_EXCEPTION_DETAIL;
    IF names = '' THEN
        RAISE;
    END IF;
    RAISE dependent_objects_still_exist USING DETAIL = names, HINT = 'Drop them first.',
        MESSAGE = 'cannot uninstall madpca, because other objects depend on it';
END $$;
COMMENT ON FUNCTION madpca.uninstall IS
    'Removes madpca from its schema. Refuses while models exist, unless force is set.';

CREATE OR REPLACE FUNCTION madpca.upgrade_outputs() RETURNS TABLE (output regclass, problem text)
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    FOR output IN
        SELECT o FROM madpca._outputs_to_upgrade() AS o JOIN pg_class c ON c.oid = o
        WHERE pg_get_userbyid(c.relowner) = current_user
    LOOP
        BEGIN
            problem := NULL;
            IF (SELECT relkind FROM pg_class WHERE oid = output) IN ('r', 'p') THEN
                problem := madpca._upgrade_links(output);
            ELSE
                PERFORM madpca._convert_view(output);
            END IF;
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported THEN
            problem := SQLERRM;
        END;
        IF problem IS NOT NULL THEN
            RAISE WARNING '% stays as version 0.1.0 made it: %', output, problem;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION madpca.upgrade_outputs IS
    'Converts your views and filled columns that version 0.1.0 made. Returns each, with what stopped it if anything.';
