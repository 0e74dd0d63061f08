-- The schema is the unit of access: a role can read all its models, or write them all, or do neither.

-- The roles other than its owner that hold a privilege on a relation, or this privilege. "public" stands for all.
CREATE OR REPLACE FUNCTION @extschema@._grantees(relation oid, privilege text DEFAULT NULL) RETURNS SETOF name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(a.grantee) END
    FROM pg_class c, aclexplode(c.relacl) AS a
    WHERE c.oid = relation AND a.grantee <> c.relowner AND a.privilege_type = coalesce(privilege, a.privilege_type);
END $$;

CREATE OR REPLACE FUNCTION @extschema@._give_privileges(role name, write boolean) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT text := @extschema@._commas(ARRAY(SELECT t::text FROM @extschema@._own_tables() AS t));
BEGIN
    IF write THEN
        EXECUTE format('GRANT INSERT, UPDATE, DELETE ON %s TO %I', tables, role);
    ELSIF role IN (SELECT @extschema@._grantees(@extschema@._models_table())) THEN
        EXECUTE format('REVOKE INSERT, UPDATE, DELETE ON %s FROM %I', tables, role);
    END IF;
    EXECUTE format('GRANT SELECT ON %s TO %I', @extschema@._commas(ARRAY(
        SELECT r::text FROM @extschema@._own_relations() AS r WHERE r <> @extschema@._ledger())), role);
    EXECUTE format('GRANT UPDATE (last_filled_at) ON @extschema@._models TO %I', role);
END $$;

CREATE OR REPLACE FUNCTION @extschema@._take_privileges(role name) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('REVOKE ALL ON %s FROM %I CASCADE',
        @extschema@._commas(ARRAY(SELECT r::text FROM @extschema@._own_relations() AS r)), role);
END $$;

-- Version 0.1.0 kept default privileges. Those are alike on the ledger and on _fits, while grant_access changed
-- only the second. So a role keeps its access only if the two differ.
CREATE OR REPLACE FUNCTION @extschema@._undo_default_privileges(fits oid) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role name;
    can_write boolean;
    was_granted boolean;
BEGIN
    FOR role IN SELECT @extschema@._grantees(@extschema@._ledger()) LOOP
        SELECT bool_or(on_fits AND privilege = 'INSERT'), bool_or(on_fits <> on_ledger) AND bool_or(on_fits)
        INTO can_write, was_granted
        FROM unnest('{SELECT, INSERT}'::text[]) AS privilege, LATERAL (
            SELECT role IN (SELECT @extschema@._grantees(fits, privilege)),
                role IN (SELECT @extschema@._grantees(@extschema@._ledger(), privilege))) AS held(on_fits, on_ledger);
        PERFORM @extschema@._take_privileges(role);
        IF was_granted THEN
            PERFORM @extschema@._give_privileges(role, can_write);
        ELSE
            RAISE WARNING 'took the models away from %, whose privileges look like default privileges', role
            USING HINT = 'If that role needs them, call grant_access.';
        END IF;
    END LOOP;
END $$;

-- The installer's last step. It undoes default privileges, and opens new relations to those who had access.
CREATE OR REPLACE FUNCTION @extschema@._settle_privileges(old_relations oid[], is_from_first_release boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fits CONSTANT oid := (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(NULL::@extschema@._fits));
    relation regclass;
    role name;
BEGIN
    IF is_from_first_release THEN
        PERFORM @extschema@._undo_default_privileges(fits);
    END IF;
    FOR relation, role IN
        SELECT r, g FROM @extschema@._own_relations() AS r, @extschema@._grantees(r) AS g
        WHERE r::oid <> ALL (old_relations)
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %I', relation, role);
    END LOOP;
    FOR role IN SELECT @extschema@._grantees(fits, 'SELECT') LOOP
        PERFORM @extschema@._give_privileges(role, role IN (SELECT @extschema@._grantees(fits, 'INSERT')));
    END LOOP;
    -- Every function runs as its caller, and whoever queries a view from apply calls some.
    EXECUTE (
        SELECT format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', string_agg(p.oid::regprocedure::text, ', '))
        FROM pg_proc p, @extschema@._madpca_installation i
        WHERE p.pronamespace = @extschema@._schema() AND 'ROUTINE ' || p.oid::regprocedure = ANY (i.objects));
END $$;

CREATE OR REPLACE FUNCTION @extschema@.grant_access(role name, write boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @extschema@._check_option(role IS NOT NULL, 'role', role::text, 'the name of a role');
    IF NOT has_schema_privilege(role, @extschema@._schema(), 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', @extschema@._schema()::regnamespace, role);
    END IF;
    PERFORM @extschema@._give_privileges(role, write);
    -- A GRANT that the caller may not give only warns.
    IF NOT has_schema_privilege(role, @extschema@._schema(), 'USAGE')
        OR NOT has_table_privilege(role, @extschema@._models_table(), CASE WHEN write THEN 'INSERT' ELSE 'SELECT' END)
    THEN
        RAISE insufficient_privilege USING MESSAGE = format('%s may not grant this access to %s', current_user, role),
            HINT = 'The role that installed madpca can, once the schema''s owner has granted USAGE on it.';
    END IF;
    EXECUTE @extschema@._on_workers_sql(format('SELECT @extschema@.grant_access(%L)', role));
END $$;
COMMENT ON FUNCTION @extschema@.grant_access IS
    'Lets a role read and apply every model of this schema; only with write, also fit, update and drop them.';

-- Whether the schema holds no relation or public function but madpca's.
CREATE OR REPLACE FUNCTION @extschema@._has_schema_to_itself() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM pg_class WHERE relnamespace = @extschema@._schema() AND relkind NOT IN ('i', 'c')
            AND oid NOT IN (SELECT r::oid FROM @extschema@._own_relations() AS r)
        UNION ALL
        SELECT FROM pg_proc p, @extschema@._madpca_installation i
        WHERE p.pronamespace = @extschema@._schema() AND NOT starts_with(p.proname, '_')
          AND 'ROUTINE ' || p.oid::regprocedure <> ALL (i.objects));
END $$;

CREATE OR REPLACE FUNCTION @extschema@.revoke_access(role name) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner CONSTANT name := (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = @extschema@._models_table());
BEGIN
    PERFORM @extschema@._check_option(coalesce(role <> owner, false), 'role', role::text,
        'a role other than the one that installed madpca');
    IF NOT pg_has_role(owner, 'USAGE') THEN
        RAISE insufficient_privilege USING HINT = format('%s, who installed madpca, can.', owner),
            MESSAGE = format('%s may not revoke the access of %s', current_user, role);
    END IF;
    PERFORM @extschema@._take_privileges(role);
    -- The role may need a shared schema for other objects.
    IF @extschema@._has_schema_to_itself() AND (
        SELECT pg_has_role(nspowner, 'USAGE') AND pg_get_userbyid(nspowner) <> role
        FROM pg_namespace WHERE oid = @extschema@._schema())
    THEN
        EXECUTE format('REVOKE USAGE ON SCHEMA %s FROM %I CASCADE', @extschema@._schema()::regnamespace, role);
    END IF;
    IF has_table_privilege(role, @extschema@._models_table(), 'SELECT') THEN
        RAISE WARNING '% can still read the models, as a superuser or through another role', role;
    END IF;
    EXECUTE @extschema@._on_workers_sql(format('SELECT @extschema@.revoke_access(%L)', role));
END $$;
COMMENT ON FUNCTION @extschema@.revoke_access IS 'Takes back all that grant_access gave a role.';
