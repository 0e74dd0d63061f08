-- Who may read and write the models.

CREATE OR REPLACE FUNCTION madpca.grant_access(role name, write boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM madpca._check_option(role IS NOT NULL, 'role', role::text, 'the name of a role');
    IF NOT has_schema_privilege(role, madpca._schema(), 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', madpca._schema()::regnamespace, role);
    END IF;
    PERFORM madpca._give_privileges(role, write);
    -- A GRANT that the caller may not give only warns.
    IF NOT has_schema_privilege(role, madpca._schema(), 'USAGE')
        OR NOT has_table_privilege(role, madpca._models_table(), CASE WHEN write THEN 'INSERT' ELSE 'SELECT' END)
    THEN
        RAISE insufficient_privilege USING MESSAGE = format('%s may not grant this access to %s', current_user, role),
            HINT = 'The role that installed madpca can, once the schema''s owner has granted USAGE on it.';
    END IF;
    EXECUTE madpca._on_workers_sql(format('SELECT madpca.grant_access(%L)', role));
END $$;
COMMENT ON FUNCTION madpca.grant_access IS
    'Lets a role read and apply every model of this schema; only with write, also fit, update and drop them.';

CREATE OR REPLACE FUNCTION madpca.revoke_access(role name) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner CONSTANT name := (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = madpca._models_table());
BEGIN
    PERFORM madpca._check_option(coalesce(role <> owner, false), 'role', role::text,
        'a role other than the one that installed madpca');
    IF NOT pg_has_role(owner, 'USAGE') THEN
        RAISE insufficient_privilege USING HINT = format('%s, who installed madpca, can.', owner),
            MESSAGE = format('%s may not revoke the access of %s', current_user, role);
    END IF;
    PERFORM madpca._take_privileges(role);
    -- The role may need a shared schema for other objects.
    IF madpca._has_schema_to_itself() AND (
        SELECT pg_has_role(nspowner, 'USAGE') AND pg_get_userbyid(nspowner) <> role
        FROM pg_namespace WHERE oid = madpca._schema())
    THEN
        EXECUTE format('REVOKE USAGE ON SCHEMA %s FROM %I CASCADE', madpca._schema()::regnamespace, role);
    END IF;
    IF has_table_privilege(role, madpca._models_table(), 'SELECT') THEN
        RAISE WARNING '% can still read the models, as a superuser or through another role', role;
    END IF;
    EXECUTE madpca._on_workers_sql(format('SELECT madpca.revoke_access(%L)', role));
END $$;
COMMENT ON FUNCTION madpca.revoke_access IS 'Takes back all that grant_access gave a role.';
