-- Converting what version 0.1.0 made: views that hold a model's numbers, and filled columns that nothing guards.

CREATE OR REPLACE FUNCTION @extschema@._convert_view(view regclass) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v record;
    -- Such a view reads the model with the rights of whoever queries it, and so far it needed none.
    left_out CONSTANT text := (
        SELECT string_agg(role, ', ') FROM pg_class c, pg_options_to_table(c.reloptions) AS o,
            @extschema@._grantees(c.oid, 'SELECT') AS role
        WHERE c.oid = view AND CASE WHEN o.option_name = 'security_invoker' THEN o.option_value::boolean END
          AND NOT has_table_privilege(role, @extschema@._models_table(), 'SELECT'));
BEGIN
    IF left_out IS NOT NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('it has security_invoker, so %s would first need grant_access', left_out);
    END IF;
    SELECT * INTO v FROM @extschema@._views(view);
    PERFORM @extschema@._lock_model(v.recipe ->> 'model');
    PERFORM @extschema@._write_view(v.recipe ->> 'model', @extschema@._qualified(view), v.source,
        current_setting('search_path'), v.recipe, @extschema@._names(@extschema@._columns(view)));
END $$;

-- Of every role.
CREATE OR REPLACE FUNCTION @extschema@._outputs_to_upgrade() RETURNS SETOF regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT view FROM @extschema@._views() WHERE has_constants UNION ALL SELECT @extschema@._links_to_upgrade();
END $$;

CREATE OR REPLACE FUNCTION @extschema@.upgrade_outputs() RETURNS TABLE (output regclass, problem text)
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    FOR output IN
        SELECT o FROM @extschema@._outputs_to_upgrade() AS o JOIN pg_class c ON c.oid = o
        WHERE pg_get_userbyid(c.relowner) = current_user
    LOOP
        BEGIN
            problem := NULL;
            IF (SELECT relkind FROM pg_class WHERE oid = output) IN ('r', 'p') THEN
                problem := @extschema@._upgrade_links(output);
            ELSE
                PERFORM @extschema@._convert_view(output);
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
COMMENT ON FUNCTION @extschema@.upgrade_outputs IS
    'Converts your views and filled columns that version 0.1.0 made. Returns each, with what stopped it if anything.';
