-- Installs or upgrades madpca, in one statement: it succeeds whole or changes nothing.
-- To choose the schema:  psql -c "SET madpca.schema = 'My Stats'" -f madpca.sql
DO $everywhere$ DECLARE on_one_server CONSTANT pg_catalog.text := $install$
DECLARE
    target text := coalesce(@schema@, nullif(pg_catalog.current_setting('madpca.schema', true), ''));
    create_cube CONSTANT boolean := @extensions@;
    create_plpython CONSTANT boolean := @plpython@;
    migration_names CONSTANT text[] := @migration_names@;
    migration_scripts CONSTANT text[] := @migration_scripts@;
    routines_script CONSTANT text := @routines_script@;
    numpy_script CONSTANT text := @numpy_script@;

    caller_path CONSTANT text := pg_catalog.current_setting('search_path');
    caller_role CONSTANT text := pg_catalog.current_setting('role');
    -- The scripts are parsed, and the objects' names recorded, the same way in every session.
    needed_settings CONSTANT text[] := ARRAY[
        ['check_function_bodies', 'off'], ['quote_all_identifiers', 'off'], ['standard_conforming_strings', 'on']]
        -- Each node of a Citus cluster gets an installation of its own, with the methods that it can run.
        || CASE WHEN EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'citus') THEN ARRAY[
            ['citus.enable_ddl_propagation', 'off'], ['citus.enable_schema_based_sharding', 'off'],
            ['citus.use_citus_managed_tables', 'off']] END;
    caller_settings text[];
    is_superuser CONSTANT boolean := pg_catalog.current_setting('is_superuser');
    found_schemas text[];
    quoted text;
    owner_name text;
    is_fresh boolean;
    installed record;
    checksum text;
    script text;
    object text;
    current_objects text[];
    with_numpy boolean := false;
BEGIN
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    FOR i IN 1 .. array_length(needed_settings, 1) LOOP
        caller_settings[i] := current_setting(needed_settings[i][1]);
        PERFORM set_config(needed_settings[i][1], needed_settings[i][2], true);
    END LOOP;
    IF current_setting('server_version_num')::integer < 140000 THEN
        RAISE feature_not_supported USING MESSAGE = format(
            'madpca needs PostgreSQL 14 or later, not %s', current_setting('server_version'));
    END IF;
    PERFORM pg_advisory_xact_lock(hashtextextended('madpca install', 0));

    IF target IS NULL THEN
        found_schemas := ARRAY(@find@);
        IF cardinality(found_schemas) > 1 AND found_schemas[1] NOT IN ('madlib', 'madpca') THEN
            RAISE invalid_schema_name USING HINT = 'Name the schema.', MESSAGE = format(
                'madpca is installed in several schemas: %s', array_to_string(found_schemas, ', '));
        END IF;
        target := coalesce(found_schemas[1], 'madpca');
    END IF;
    IF octet_length(target) NOT BETWEEN 1 AND 63 THEN
        RAISE invalid_name USING MESSAGE = format('schema name "%s" must have 1 to 63 bytes', target);
    END IF;
    -- The name is pasted into function bodies and format() templates, where these would be syntax.
    quoted := quote_ident(target);
    IF target ~ $re$[$%'@\n\r]$re$ THEN
        quoted := replace(quoted, chr(92), repeat(chr(92), 2));
        FOREACH object IN ARRAY ARRAY['$', '%', '''', '@', chr(10), chr(13)] LOOP
            quoted := replace(quoted, object, chr(92) || lpad(to_hex(ascii(object)), 4, '0'));
        END LOOP;
        quoted := 'U&' || quoted;
    END IF;

    -- CREATE SCHEMA IF NOT EXISTS would need CREATE on the database even when the schema exists.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = target) THEN
        IF NOT has_database_privilege(current_database(), 'CREATE') THEN
            RAISE insufficient_privilege USING HINT = 'Name a schema in which this role may create objects.',
                MESSAGE = format('permission denied: %s may not create the schema "%s"', current_user, target);
        END IF;
        EXECUTE format('CREATE SCHEMA %I', target);
    END IF;
    SELECT pg_get_userbyid(relowner) INTO owner_name
    FROM pg_class WHERE oid = to_regclass(format('%I._madpca_installation', target));
    is_fresh := owner_name IS NULL;
    IF is_fresh AND EXISTS (
        SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
        WHERE n.nspname = target AND p.proname IN ('pca_train', 'array_dot')
    ) THEN
        RAISE duplicate_object USING MESSAGE = format('schema "%s" holds Apache MADlib', target),
            HINT = 'Install into another schema, or rename or uninstall MADlib first.';
    END IF;

    IF create_plpython THEN
        CREATE EXTENSION IF NOT EXISTS plpython3u;
    END IF;
    IF create_cube AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'cube')
        AND EXISTS (SELECT FROM pg_available_extensions WHERE name = 'cube')
    THEN
        BEGIN
            EXECUTE format('CREATE EXTENSION cube SCHEMA %I', target);
            RAISE NOTICE 'created the extension cube in schema "%", for the method "blocks"', target;
        EXCEPTION WHEN insufficient_privilege OR feature_not_supported THEN
            NULL;  -- the closing notice says how to get it
        END;
    END IF;
    IF is_superuser AND EXISTS (SELECT FROM pg_language WHERE lanname = 'plpython3u') THEN
        BEGIN
            EXECUTE $probe$DO LANGUAGE plpython3u
                'import os; os.environ.setdefault("OPENBLAS_NUM_THREADS", "1"); import numpy'$probe$;
            with_numpy := true;
        EXCEPTION WHEN external_routine_exception THEN
            IF create_plpython THEN
                RAISE feature_not_supported USING MESSAGE = 'PL/Python cannot import NumPy', DETAIL = SQLERRM,
                    HINT = 'Install NumPy for the Python that the server uses.';
            END IF;
        END;
    END IF;

    -- A superuser who upgrades another role's installation leaves it with that role.
    IF is_superuser AND NOT is_fresh THEN
        PERFORM set_config('role', owner_name, true);
    END IF;
    IF is_fresh THEN
        EXECUTE format('CREATE TABLE %I._madpca_installation (
            checksum text NOT NULL, migrations text[] NOT NULL, objects text[] NOT NULL)', target);
        EXECUTE format($sql$INSERT INTO %I._madpca_installation VALUES ('', '{}', '{}')$sql$, target);
    END IF;
    -- FOR UPDATE makes a transaction with an old snapshot fail instead of migrating twice.
    EXECUTE format('SELECT * FROM %I._madpca_installation FOR UPDATE', target) INTO STRICT installed;
    IF NOT installed.migrations <@ migration_names THEN
        RAISE object_not_in_prerequisite_state USING HINT = 'Upgrade madpca, then install again.',
            MESSAGE = format('schema "%s" was installed by a newer version of madpca', target);
    END IF;

    -- The functions that take pgvector's types exist only where it does.
    checksum := concat_ws(' ', @checksum@, (SELECT extnamespace::regnamespace FROM pg_extension
        WHERE extname = 'vector'));
    IF installed.checksum <> checksum THEN
        FOR i IN 1 .. cardinality(migration_names) LOOP
            CONTINUE WHEN migration_names[i] = ANY (installed.migrations);
            EXECUTE replace(migration_scripts[i], '@extschema@', quoted);
        END LOOP;
        -- Types hold no data, so they are made anew, with the private functions that take them.
        FOREACH object IN ARRAY installed.objects LOOP
            CONTINUE WHEN object NOT LIKE 'TYPE %';
            EXECUTE format('DROP %s CASCADE', regexp_replace(object, '^TYPE', 'TYPE IF EXISTS'));
        END LOOP;
        -- So are the other private functions, whose arguments may have changed, unless a view needs them.
        FOR object IN
            SELECT oid::regprocedure::text FROM pg_proc
            WHERE starts_with(proname, '_') AND 'ROUTINE ' || oid::regprocedure = ANY (installed.objects)
                ORDER BY oid DESC
        LOOP
            BEGIN
                EXECUTE 'DROP ROUTINE ' || object;
            EXCEPTION WHEN dependent_objects_still_exist THEN
                NULL;
            END;
        END LOOP;

        -- This block is a subtransaction, so its id marks exactly the objects that the script makes.
        BEGIN
            -- A first install must not take over the user's own objects of the same name.
            script := CASE WHEN is_fresh THEN regexp_replace(routines_script, '^CREATE OR REPLACE', 'CREATE', 'gn')
                           ELSE routines_script END;
            EXECUTE replace(script, '@extschema@', quoted);
            EXECUTE format('UPDATE %I._madpca_installation SET checksum = $1, migrations = $2', target)
                USING checksum, migration_names;
        EXCEPTION WHEN duplicate_function OR duplicate_table OR duplicate_object THEN
            RAISE duplicate_object USING HINT = 'Install into a schema of its own.', MESSAGE = format(
                'cannot install into schema "%s": %s', target, SQLERRM);
        END;
        EXECUTE format($sql$
            WITH this AS (SELECT xmin AS id FROM %I._madpca_installation)
            SELECT ARRAY(
                SELECT 'VIEW ' || ev_class::regclass FROM pg_rewrite, this WHERE xmin = this.id
                UNION ALL
                SELECT 'ROUTINE ' || oid::regprocedure FROM pg_proc, this WHERE xmin = this.id
                UNION ALL
                SELECT 'TYPE ' || reltype::regtype FROM pg_class, this WHERE xmin = this.id AND relkind = 'c'
            )$sql$, target) INTO current_objects;
        FOREACH object IN ARRAY installed.objects LOOP
            CONTINUE WHEN object = ANY (current_objects);
            EXECUTE 'DROP ' || regexp_replace(object, ' ', ' IF EXISTS ');
        END LOOP;
        EXECUTE format('UPDATE %I._madpca_installation SET objects = $1', target) USING current_objects;
    END IF;

    PERFORM set_config('role', caller_role, true);
    IF with_numpy THEN
        EXECUTE replace(numpy_script, '@extschema@', quoted);
    END IF;
    EXECUTE format('SELECT %I._report_installation()', target);
    PERFORM set_config(needed_settings[i][1], caller_settings[i], true)
        FROM generate_subscripts(caller_settings, 1) AS i;
    PERFORM set_config('madpca.installed_in', target, true);
    PERFORM set_config('search_path', caller_path, true);
END
$install$;
    statement CONSTANT pg_catalog.text := 'DO ' || pg_catalog.quote_literal(on_one_server);
BEGIN
    EXECUTE statement;
    EXECUTE pg_catalog.format('SELECT %I._on_workers($1)', pg_catalog.current_setting('madpca.installed_in'))
    USING statement;
END
$everywhere$;
