-- What this installation is, what it can do, and how it is removed.

CREATE OR REPLACE FUNCTION @extschema@.version() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '@version@';
COMMENT ON FUNCTION @extschema@.version IS 'The installed version of madpca.';

-- A Citus coordinator calls private functions on its workers, so it checks that they are of its own build.
CREATE OR REPLACE FUNCTION @extschema@._checksum() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '@checksum@';

CREATE OR REPLACE FUNCTION @extschema@._schema() RETURNS oid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT typnamespace FROM pg_type WHERE oid = pg_typeof(NULL::@extschema@._models));

CREATE OR REPLACE FUNCTION @extschema@._ledger() RETURNS regclass
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT oid FROM pg_class WHERE relnamespace = @extschema@._schema() AND relname = '_madpca_installation');

-- madpca's tables and views, and the ledger. script.py takes the names from the statements that create them.
CREATE OR REPLACE FUNCTION @extschema@._own_relations() RETURNS SETOF regclass
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT oid::regclass FROM pg_class
    WHERE relnamespace = @extschema@._schema() AND relname = ANY (@relations@ || '{_madpca_installation}');
END $$;

-- The tables that the migrations make.
CREATE OR REPLACE FUNCTION @extschema@._own_tables() RETURNS SETOF regclass
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT r FROM @extschema@._own_relations() AS r JOIN pg_class c ON c.oid = r
    WHERE c.relkind = 'r' AND r <> @extschema@._ledger();
END $$;

CREATE OR REPLACE FUNCTION @extschema@._extension_schema(extension name) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (
    SELECT quote_ident(n.nspname) FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
    WHERE e.extname = extension AND has_schema_privilege(n.oid, 'USAGE')
);

-- Only a superuser can renew the PL/Python functions, so those of another version are left unused.
CREATE OR REPLACE FUNCTION @extschema@._has_numpy() RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_proc p JOIN pg_description d ON d.objoid = p.oid AND d.classoid = p.tableoid
        WHERE p.proname = '_numpy_solve' AND p.pronamespace = @extschema@._schema()
          AND d.description = '@numpy_checksum@');
END $$;

-- pgvector has had subvector and l2_normalize since 0.7.
CREATE OR REPLACE FUNCTION @extschema@._has_vector_blocks() RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_regproc(@extschema@._extension_schema('vector') || '.vector_concat') IS NOT NULL;

CREATE OR REPLACE FUNCTION @extschema@.methods()
RETURNS TABLE (method text, available boolean, how_to_enable text)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT m.name, m.is_whole OR m.is_partial, CASE WHEN NOT m.is_whole THEN m.advice END
    FROM (VALUES
        ('aggregates', true, false, NULL),
        ('blocks', @extschema@._extension_schema('cube') IS NOT NULL, @extschema@._has_vector_blocks(), concat(
         CASE WHEN @extschema@._has_vector_blocks() THEN 'It takes only pgvector columns so far. ' END,
         'Run CREATE EXTENSION cube, as a role with CREATE on the database.')),
        ('numpy', @extschema@._has_numpy(), false,
         'With PL/Python and NumPy on the server, run "madpca install --plpython" as a superuser.')
    ) AS m(name, is_whole, is_partial, advice);
END $$;
COMMENT ON FUNCTION @extschema@.methods IS
    'The ways to compute moments in this server, slowest first, and how to get the missing ones.';

-- Returns the methods that are available.
CREATE OR REPLACE FUNCTION @extschema@._report_installation() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    usable CONSTANT text := (SELECT string_agg(method, ', ') FROM @extschema@.methods() WHERE available);
    lacking record;
BEGIN
    RAISE NOTICE 'madpca % is installed in schema %, with the methods: %',
        @extschema@.version(), @extschema@._schema()::regnamespace, usable;
    FOR lacking IN SELECT * FROM @extschema@.methods() WHERE NOT available LOOP
        RAISE NOTICE 'the faster method "%" is not available. %', lacking.method, lacking.how_to_enable;
    END LOOP;
    RETURN usable;
END $$;

CREATE OR REPLACE FUNCTION @extschema@.uninstall(force boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    home CONSTANT oid := @extschema@._schema();
    on_workers CONSTANT text := @extschema@._on_workers_sql('DO ' || quote_literal(format(
        'BEGIN PERFORM @extschema@.uninstall(%L); EXCEPTION WHEN invalid_schema_name OR undefined_function THEN END',
            force)));
    propagation CONSTANT text := current_setting('citus.enable_ddl_propagation', true);
    tables CONSTANT text := @extschema@._commas(ARRAY(SELECT t::text FROM @extschema@._own_tables() AS t));
    models text[];
    objects text[];
    kind text;
    names text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('madpca install', 0));
    LOCK TABLE @extschema@._madpca_installation, @extschema@._models IN ACCESS EXCLUSIVE MODE;
    PERFORM @extschema@._leave_user_tables();
    models := ARRAY(SELECT model FROM @extschema@._models ORDER BY model);
    IF models <> '{}' AND force IS NOT TRUE THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('schema %s still holds models: %s', home::regnamespace, @extschema@._list(models)),
            HINT = 'Drop them first, or uninstall with force to delete them too.';
    END IF;

    -- Each node of a Citus cluster has an installation of its own.
    PERFORM set_config('citus.enable_ddl_propagation', 'off', true) WHERE propagation IS NOT NULL;
    -- The names come from the catalogs, so that the ledger's text is never run.
    objects := ARRAY(
        SELECT o.name FROM @extschema@._madpca_installation i, (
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
    EXECUTE format('DROP TABLE %s, @extschema@._madpca_installation', tables);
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
COMMENT ON FUNCTION @extschema@.uninstall IS
    'Removes madpca from its schema. Refuses while models exist, unless force is set.';
