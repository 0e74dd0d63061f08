-- Converting what version 0.1.0 made: views that hold a model's numbers, and filled columns that nothing guards.

CREATE OR REPLACE FUNCTION @extschema@._convert_view(view regclass) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v record;
    exposed text;
    -- Such a view reads the model with the rights of whoever queries it, and so far it needed none.
    left_out CONSTANT text := (
        SELECT string_agg(role, ', ') FROM pg_class c, @extschema@._grantees(c.oid, 'SELECT') AS role
        WHERE c.oid = view AND @extschema@._guards_its_rows(c)
          AND NOT has_table_privilege(role, @extschema@._models_table(), 'SELECT'));
BEGIN
    IF left_out IS NOT NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('it has security_invoker, so %s would first need grant_access', left_out);
    END IF;
    SELECT * INTO v FROM @extschema@._views(view);
    PERFORM @extschema@._check_is_unedited(v.is_edited);
    PERFORM @extschema@._lock_model(v.recipe ->> 'model');
    PERFORM @extschema@._write_view(v.recipe ->> 'model', @extschema@._qualified(view), v.source,
        current_setting('search_path'), v.recipe, @extschema@._names(@extschema@._columns(view)));
    -- The upgrade cannot tell these grants from deliberate ones, so it leaves them.
    SELECT string_agg(role, ', ') INTO exposed FROM pg_class c, @extschema@._grantees(c.oid, 'SELECT') AS role
    WHERE c.oid = view AND role = ANY (@extschema@._default_grantees(c.relowner, c.relnamespace))
      AND NOT @extschema@._sees_all_of(role, v.source);
    IF exposed IS NOT NULL THEN
        RAISE WARNING '% is open to %, who may not see all of %', view, exposed, v.source::regclass
        USING HINT = 'If that came from default privileges, revoke it.';
    END IF;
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
