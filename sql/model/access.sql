-- The schema is the unit of access: a role can read all its models, or write them all, or do neither.

CREATE OR REPLACE FUNCTION @extschema@.grant_access(role name, write boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT text := $tables$@extschema@._models, @extschema@._fits, @extschema@._weights$tables$;
BEGIN
    IF NOT has_schema_privilege(role, @extschema@._schema(), 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', @extschema@._schema()::regnamespace, role);
    END IF;
    EXECUTE format('GRANT SELECT ON @extschema@.models, @extschema@.variance, @extschema@.loadings,
        @extschema@.features, %s TO %I', tables, role);
    EXECUTE format('GRANT UPDATE (last_filled_at) ON @extschema@._models TO %I', role);
    IF write THEN
        EXECUTE format('GRANT INSERT, DELETE ON %s TO %I', tables, role);
    ELSIF role <> (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = @extschema@._models_table()) THEN
        EXECUTE format('REVOKE INSERT, DELETE ON %s FROM %I', tables, role);
    END IF;
    -- A GRANT that the caller may not give only warns.
    IF NOT has_schema_privilege(role, @extschema@._schema(), 'USAGE')
        OR NOT has_table_privilege(role, @extschema@._models_table(), CASE WHEN write THEN 'INSERT' ELSE 'SELECT' END)
    THEN
        RAISE insufficient_privilege USING MESSAGE = format('%s may not grant this access to %s', current_user, role),
            HINT = 'The role that installed madpca can, once the schema''s owner has granted USAGE on it.';
    END IF;
    PERFORM @extschema@._on_workers(format('SELECT @extschema@.grant_access(%L)', role));
END $$;
COMMENT ON FUNCTION @extschema@.grant_access IS
    'Lets a role read and apply every model of this schema; only with write, also fit, update and drop them.';
