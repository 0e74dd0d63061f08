-- The owner's part: the tables, types, views and routines, and the ledger that lists them.
DECLARE
    home CONSTANT oid := to_regnamespace(quote_ident(target));
    migration_names CONSTANT text[] := @migration_names@;
    migration_scripts CONSTANT text[] := @migration_scripts@;
    routines_script text := replace(replace(@routines_script@, '@escaped@', escaped), '@extschema@', quoted);
    old_relations CONSTANT oid[] := ARRAY(SELECT oid FROM pg_class WHERE relnamespace = home);
    installed record;
    current_objects text[];
    object text;
    outdated record;
BEGIN
    IF is_fresh THEN
        EXECUTE format('CREATE TABLE %I._madpca_installation (
            checksum text NOT NULL, migrations text[] NOT NULL, objects text[] NOT NULL)', target);
        EXECUTE format($sql$INSERT INTO %I._madpca_installation VALUES ('', '{}', '{}')$sql$, target);
        -- A first install must not take over the user's own objects of the same name.
        routines_script := regexp_replace(routines_script, '^CREATE OR REPLACE', 'CREATE', 'gn');
    END IF;
    -- A published table can be updated only if it has a replica identity.
    EXECUTE format('ALTER TABLE %I._madpca_installation REPLICA IDENTITY FULL', target);
    EXECUTE format('COMMENT ON TABLE %I._madpca_installation IS %L', target, build);
    EXECUTE format('SELECT * FROM %I._madpca_installation', target) INTO STRICT installed;
    IF NOT installed.migrations <@ migration_names THEN
        RAISE object_not_in_prerequisite_state USING HINT = 'Upgrade madpca, then install again.',
            MESSAGE = format('schema "%s" was installed by a newer version of madpca', target);
    END IF;
    FOR i IN 1 .. cardinality(migration_names) LOOP
        CONTINUE WHEN migration_names[i] = ANY (installed.migrations);
        EXECUTE replace(migration_scripts[i], '@extschema@', quoted);
    END LOOP;

    -- Private functions are made anew, since their arguments may have changed. One that a view, a constraint or a
    -- trigger needs is replaced in place; even a failed DROP would lock that view. The ledger's text is never run.
    LOOP
        SELECT string_agg(oid::regprocedure::text, ', ') INTO object FROM pg_proc p
        WHERE pronamespace = home AND starts_with(proname, '_')
          AND 'ROUTINE ' || oid::regprocedure = ANY (installed.objects)
          AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = p.tableoid AND refobjid = p.oid);
        EXIT WHEN object IS NULL;
        EXECUTE 'DROP ROUTINE ' || object;
    END LOOP;
    -- So are the types, which hold no data.
    EXECUTE coalesce((
        SELECT 'DROP TYPE ' || string_agg(oid::regtype::text, ', ') FROM pg_type
        WHERE typnamespace = home AND 'TYPE ' || oid::regtype = ANY (installed.objects)), '');

    -- This block is a subtransaction, so its id marks exactly the objects that the script makes.
    BEGIN
        EXECUTE routines_script;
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

    -- What the last version had and this one lacks. A private function stays listed while a user's object needs it.
    FOR outdated IN
        SELECT * FROM (
            SELECT 'ROUTINE ' || oid::regprocedure, tableoid, oid, proname ~ '^_' FROM pg_proc WHERE pronamespace = home
            UNION ALL SELECT 'VIEW ' || oid::regclass, tableoid, oid, false FROM pg_class WHERE relnamespace = home
        ) AS o(name, catalog, oid, is_private)
        WHERE name = ANY (installed.objects) AND name <> ALL (current_objects) ORDER BY oid DESC
    LOOP
        IF outdated.is_private
            AND EXISTS (SELECT FROM pg_depend WHERE refclassid = outdated.catalog AND refobjid = outdated.oid)
        THEN
            current_objects := current_objects || outdated.name;
        ELSE
            EXECUTE 'DROP ' || outdated.name;
        END IF;
    END LOOP;
    EXECUTE format('UPDATE %I._madpca_installation SET objects = $1', target) USING current_objects;
    EXECUTE format('SELECT %I._settle_privileges($1, $2)', target) USING old_relations, is_from_first_release;
END;
