-- Has each owner of views and filled columns of version 0.1.0 convert them, and says which are left.
DECLARE
    pending_sql CONSTANT text := format('SELECT ARRAY(SELECT o::oid FROM %I._outputs_to_upgrade() AS o)', target);
    remaining record;
BEGIN
    step_role := owner;
    step_sql := pending_sql;
    @include as_role@
    IF answer <> '{}' THEN
        FOR step_role IN
            -- The list is the owner's word. The catalogs must confirm that a role has chosen to use this installation.
            SELECT DISTINCT pg_get_userbyid(c.relowner) FROM pg_class c
            WHERE c.oid = ANY (answer::oid[]) AND c.oid IN (@include outputs@) AND pg_has_role(c.relowner, 'MEMBER')
              -- The owner can edit upgrade_outputs, so it must not gain control of the server by it.
              AND (pg_has_role(owner, c.relowner, 'MEMBER') OR NOT EXISTS (
                  SELECT FROM pg_roles r WHERE pg_has_role(c.relowner, r.oid, 'MEMBER')
                    AND (r.rolsuper OR r.rolcreaterole OR r.rolname ~ '^pg_.*_server_(files|program)$')))
        LOOP
            BEGIN
                step_sql := format('SELECT count(*) FROM %I.upgrade_outputs()', target);
                @include as_role@
            EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception THEN
                RAISE WARNING 'could not convert the outputs of %: %', step_role, SQLERRM;
            END;
        END LOOP;
        step_role := owner;
        step_sql := pending_sql;
        @include as_role@
    END IF;
    FOR remaining IN
        SELECT relowner::regrole AS role, string_agg(oid::regclass::text, ', ' ORDER BY relname) AS names
        FROM pg_class WHERE oid = ANY (answer::oid[]) GROUP BY relowner ORDER BY relowner
    LOOP
        RAISE NOTICE 'these outputs of % are still as version 0.1.0 made them: %', remaining.role, remaining.names
        USING HINT = format('As %s, run SELECT %I.upgrade_outputs().', remaining.role, target) || CASE
            WHEN pg_has_role(owner, remaining.role, 'MEMBER') THEN ''
            ELSE format(' If it should not run code that %1$I can edit, give them to %1$I and install again.', owner)
        END;
    END LOOP;
END;
