DECLARE
    -- Anyone can read a comment, and reading it runs nothing. Version 0.1.0 left none.
    recorded CONSTANT jsonb := obj_description(ledger, 'pg_class');
    is_from_first_release CONSTANT boolean := ledger IS NOT NULL AND recorded IS NULL;
    build CONSTANT jsonb := @build@;
    -- The functions that take pgvector's types exist only where it does.
    checksum CONSTANT text := concat_ws(' ', build ->> 'checksum',
        (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector'));
    is_current boolean := false;
BEGIN
    IF recorded -> 'rank' > build -> 'rank' THEN
        RAISE object_not_in_prerequisite_state USING HINT = 'Upgrade madpca, then install again.', MESSAGE = format(
            'schema "%s" has a newer version of madpca (%s, revision %s) than this installer (%s, revision %s)',
            target, recorded ->> 'version', recorded ->> 'revision', build ->> 'version', build ->> 'revision');
    ELSIF ledger IS NULL
        AND EXISTS (SELECT FROM pg_proc WHERE pronamespace = home AND proname IN ('pca_train', 'array_dot'))
    THEN
        RAISE duplicate_object USING MESSAGE = format('schema "%s" holds Apache MADlib', target),
            HINT = 'Install into another schema, or rename or uninstall MADlib first.';
    END IF;

    -- CREATE SCHEMA IF NOT EXISTS would need CREATE on the database even when the schema exists.
    IF home IS NULL THEN
        IF NOT has_database_privilege(current_database(), 'CREATE') THEN
            RAISE insufficient_privilege USING HINT = 'Name a schema in which this role may create objects.',
                MESSAGE = format('permission denied: %s may not create the schema "%s"', current_user, target);
        END IF;
        EXECUTE format('CREATE SCHEMA %I', target);
        home := to_regnamespace(quote_ident(target));
        -- Default privileges must not let others put objects there.
        EXECUTE coalesce((
            SELECT string_agg(format('REVOKE ALL ON SCHEMA %I FROM %s', target,
                CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END), '; ')
            FROM pg_namespace n, aclexplode(n.nspacl) AS a WHERE n.oid = home AND a.grantee <> n.nspowner), '');
    END IF;

    step_role := owner;
    IF ledger IS NOT NULL THEN
        -- FOR UPDATE makes a transaction with an old snapshot fail instead of migrating twice.
        step_sql := format('SELECT checksum FROM %I._madpca_installation WHERE migrations = %L FOR UPDATE',
            target, @migration_names@);
        @include as_role@
        is_current := (answer = checksum AND recorded = build) IS TRUE;
    ELSIF owner <> current_user THEN
        RAISE NOTICE 'the installation will belong to %, who owns schema "%"', owner, target;
    END IF;
    IF NOT is_current THEN
        @include lock@
    END IF;
    @include cube@
    @include plpython@
    IF NOT is_current THEN
        step_sql := format('DO %L; SELECT NULL', format($sql$
            DECLARE
                target CONSTANT text := %L;
                quoted CONSTANT text := %L;
                escaped CONSTANT text := %L;
                checksum CONSTANT text := %L;
                build CONSTANT text := %L;
                is_fresh CONSTANT boolean := %L;
                is_from_first_release CONSTANT boolean := %L;
            BEGIN %s END$sql$, target, quoted, escaped, checksum, build, ledger IS NULL, is_from_first_release,
            $upgrade$@include upgrade@$upgrade$));
        @include as_role@
    END IF;
    @include convert_outputs@

    step_role := owner;
    step_sql := format('SELECT %I._report_installation()', target);
    @include as_role@
    PERFORM set_config('madpca.found_methods', answer, true);
END;
