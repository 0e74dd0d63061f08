-- What this installation is, what it can do, and how it is removed.

-- A Citus coordinator calls private functions on its workers, so it checks that they are of its own build.
CREATE OR REPLACE FUNCTION madpca._checksum() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '@checksum@';

CREATE OR REPLACE FUNCTION madpca._schema() RETURNS oid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT typnamespace FROM pg_type WHERE oid = pg_typeof(NULL::madpca._models));

CREATE OR REPLACE FUNCTION madpca._ledger() RETURNS regclass
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT oid FROM pg_class WHERE relnamespace = madpca._schema() AND relname = '_madpca_installation');

-- madpca's tables and views, and the ledger. packaged_sql.py takes the names from the statements that create them.
CREATE OR REPLACE FUNCTION madpca._own_relations() RETURNS SETOF regclass
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT oid::regclass FROM pg_class
    WHERE relnamespace = madpca._schema() AND relname = ANY (@relations@ || '{_madpca_installation}');
END $$;

-- The tables that the migrations make.
CREATE OR REPLACE FUNCTION madpca._own_tables() RETURNS SETOF regclass
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT r FROM madpca._own_relations() AS r JOIN pg_class c ON c.oid = r
    WHERE c.relkind = 'r' AND r <> madpca._ledger();
END $$;

CREATE OR REPLACE FUNCTION madpca._extension_schema(extension name) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (
    SELECT quote_ident(n.nspname) FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
    WHERE e.extname = extension AND has_schema_privilege(n.oid, 'USAGE')
);

-- Only a superuser can renew the PL/Python functions, so those of another version are left unused.
CREATE OR REPLACE FUNCTION madpca._has_numpy() RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_proc p JOIN pg_description d ON d.objoid = p.oid AND d.classoid = p.tableoid
        WHERE p.proname = '_numpy_solve' AND p.pronamespace = madpca._schema()
          AND d.description = '@numpy_checksum@');
END $$;

-- pgvector has had subvector and l2_normalize since 0.7.
CREATE OR REPLACE FUNCTION madpca._has_vector_blocks() RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_regproc(madpca._extension_schema('vector') || '.vector_concat') IS NOT NULL;

-- Returns the methods that are available.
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
