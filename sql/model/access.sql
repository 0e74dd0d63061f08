-- The schema is the unit of access: a role can read all its models, or write them all, or do neither.

-- The roles other than its owner that hold a privilege on a relation, or this privilege. "public" stands for all.
CREATE OR REPLACE FUNCTION madpca._grantees(relation oid, privilege text DEFAULT NULL) RETURNS SETOF name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(a.grantee) END
    FROM pg_class c, aclexplode(c.relacl) AS a
    WHERE c.oid = relation AND a.grantee <> c.relowner AND a.privilege_type = coalesce(privilege, a.privilege_type);
END $$;

CREATE OR REPLACE FUNCTION madpca._give_privileges(role name, write boolean) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables text;
    readable text;
BEGIN
    SELECT string_agg(relation::text, ', ') FILTER (WHERE holds_data), string_agg(relation::text, ', ')
    INTO tables, readable FROM madpca._own_relations() WHERE name <> '_madpca_installation';
    IF write THEN
        EXECUTE format('GRANT INSERT, UPDATE, DELETE ON %s TO %I', tables, role);
    ELSIF role IN (SELECT madpca._grantees(madpca._models_table())) THEN
        EXECUTE format('REVOKE INSERT, UPDATE, DELETE ON %s FROM %I', tables, role);
    END IF;
    EXECUTE format('GRANT SELECT ON %s TO %I', readable, role);
    EXECUTE format('GRANT UPDATE (last_filled_at) ON madpca._models TO %I', role);
END $$;

CREATE OR REPLACE FUNCTION madpca._take_privileges(role name) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('REVOKE ALL ON %s FROM %I CASCADE',
        (SELECT string_agg(relation::text, ', ') FROM madpca._own_relations()), role);
END $$;

-- Version 0.1.0 kept default privileges. Those are alike on the ledger and on _fits, while grant_access changed
-- only the second. So a role keeps its access only if the two differ.
CREATE OR REPLACE FUNCTION madpca._undo_default_privileges(fits oid) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ledger CONSTANT oid := (SELECT relation FROM madpca._own_relations() WHERE name = '_madpca_installation');
    role name;
    can_write boolean;
    was_granted boolean;
BEGIN
    FOR role IN SELECT madpca._grantees(ledger) LOOP
        SELECT bool_or(on_fits AND privilege = 'INSERT'), bool_or(on_fits <> on_ledger) AND bool_or(on_fits)
        INTO can_write, was_granted
        FROM unnest('{SELECT, INSERT}'::text[]) AS privilege, LATERAL (
            SELECT role IN (SELECT madpca._grantees(fits, privilege)),
                role IN (SELECT madpca._grantees(ledger, privilege))) AS held(on_fits, on_ledger);
        PERFORM madpca._take_privileges(role);
        IF was_granted THEN
            PERFORM madpca._give_privileges(role, can_write);
        ELSE
            RAISE WARNING 'took the models away from %, whose privileges look like default privileges', role
            USING HINT = 'If that role needs them, call grant_access.';
        END IF;
    END LOOP;
END $$;

-- The installer's last step. It undoes default privileges, and opens new relations to those who had access.
CREATE OR REPLACE FUNCTION madpca._settle_privileges(old_relations oid[], is_from_first_release boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fits CONSTANT oid := (SELECT r.relation FROM madpca._own_relations() AS r WHERE r.name = '_fits');
    relation regclass;
    role name;
BEGIN
    IF is_from_first_release THEN
        PERFORM madpca._undo_default_privileges(fits);
    END IF;
    FOR relation, role IN
        SELECT r.relation, g FROM madpca._own_relations() AS r, madpca._grantees(r.relation) AS g
        WHERE r.relation <> ALL (old_relations)
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %I', relation, role);
    END LOOP;
    FOR role IN SELECT madpca._grantees(fits, 'SELECT') LOOP
        PERFORM madpca._give_privileges(role, role IN (SELECT madpca._grantees(fits, 'INSERT')));
    END LOOP;
    -- Every function runs as its caller, and whoever queries a view from apply calls some.
    EXECUTE (
        SELECT format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', string_agg(p.oid::regprocedure::text, ', '))
        FROM pg_proc p, madpca._madpca_installation i
        WHERE p.pronamespace = madpca._schema() AND 'ROUTINE ' || p.oid::regprocedure = ANY (i.objects));
END $$;

-- Whether the schema holds no relation or public function but madpca's.
CREATE OR REPLACE FUNCTION madpca._has_schema_to_itself() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM pg_class WHERE relnamespace = madpca._schema() AND relkind NOT IN ('i', 'c')
            AND oid NOT IN (SELECT relation FROM madpca._own_relations())
        UNION ALL
        SELECT FROM pg_proc p, madpca._madpca_installation i
        WHERE p.pronamespace = madpca._schema() AND NOT starts_with(p.proname, '_')
          AND 'ROUTINE ' || p.oid::regprocedure <> ALL (i.objects));
END $$;
