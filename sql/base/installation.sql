-- What this installation is made of, and what the server offers it.

-- A Citus coordinator calls private functions on its workers, so it checks that they are of its own build.
CREATE OR REPLACE FUNCTION madpca._checksum() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '@checksum@';

CREATE OR REPLACE FUNCTION madpca._schema() RETURNS oid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN E'@escaped@'::regnamespace::oid;

-- One of madpca's own functions, or NULL.
CREATE OR REPLACE FUNCTION madpca._function(name name) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT oid FROM pg_proc WHERE proname = name AND pronamespace = madpca._schema());
END $$;

-- madpca's tables and views. packaged_sql.py takes their names from the statements that create them.
CREATE OR REPLACE FUNCTION madpca._own_relations() RETURNS TABLE (relation regclass, name name, holds_data boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT oid::regclass, relname, relkind = 'r' AND relname <> '_madpca_installation' FROM pg_class
    WHERE relnamespace = madpca._schema() AND relname = ANY (@relations@);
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
