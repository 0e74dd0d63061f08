IF ledger IS NOT NULL THEN
    DECLARE
        -- The installation's owner may not be able to drop these.
        routines_sql CONSTANT text := (
            SELECT string_agg(routine::text, ', ') FROM (@include plpython_routines@) AS found);
    BEGIN
        IF is_superuser AND routines_sql IS NOT NULL THEN
            EXECUTE 'DROP ROUTINE ' || routines_sql;
        END IF;
    END;
    step_role := owner;
    step_sql := format('SELECT %I.uninstall(@force@)', target);
    @include as_role@
END IF;
