IF ledger IS NOT NULL THEN
    IF is_superuser THEN  -- the installation's owner may not be able to drop these
        EXECUTE coalesce((
            SELECT 'DROP ROUTINE ' || string_agg(routine::text, ', ') FROM (@include plpython_routines@) AS found), '');
    END IF;
    step_role := owner;
    step_sql := format('SELECT %I.uninstall(@force@)', target);
    @include as_role@
END IF;
