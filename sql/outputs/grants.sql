-- A new output takes its schema's default privileges only for the roles that can read all of its source.

-- What a role sees of a view, a foreign table or a table with row security depends on who asks.
CREATE OR REPLACE FUNCTION madpca._sees_all_of(role name, source oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_class WHERE oid = source AND relkind IN ('r', 'p', 'm') AND NOT relrowsecurity
            AND has_table_privilege(role, oid, 'SELECT') AND has_schema_privilege(role, relnamespace, 'USAGE'));
END $$;

-- The roles to which default privileges open a relation that its owner makes in that schema.
CREATE OR REPLACE FUNCTION madpca._default_grantees(owner oid, schema oid) RETURNS name[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(a.grantee) END
        FROM pg_default_acl d, aclexplode(d.defaclacl) AS a
        WHERE d.defaclrole = owner AND d.defaclnamespace IN (0, schema) AND d.defaclobjtype = 'r'
          AND a.grantee <> owner);
END $$;

-- Takes the output away from those of the roles that cannot read all of the source, and returns the others.
CREATE OR REPLACE FUNCTION madpca._limit_grants(output regclass, source oid, roles name[]) RETURNS name[]
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kept name[];
    withheld text[];
BEGIN
    SELECT array_agg(role) FILTER (WHERE sees_all), array_agg(role) FILTER (WHERE NOT sees_all) INTO kept, withheld
    FROM madpca._grantees(output) AS role, madpca._sees_all_of(role, source) AS sees_all WHERE role = ANY (roles);
    IF withheld IS NOT NULL THEN
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', output, madpca._commas(madpca._each('%I', withheld)));
        RAISE NOTICE '% has no default privileges for %, who may not see all of %',
            output, madpca._commas(withheld), source::regclass
        USING HINT = 'GRANT opens it to a role, with all its rows and columns.';
    END IF;
    RETURN coalesce(kept, '{}');
END $$;

-- For an output that was just made, so that all its grants are default ones. It is withheld from the same roles as
-- the one that it replaces.
CREATE OR REPLACE FUNCTION madpca._limit_new_grants(output regclass, source oid, withheld name[] DEFAULT '{}')
RETURNS name[]
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF withheld <> '{}' THEN
        EXECUTE format('REVOKE ALL ON %s FROM %s', output, madpca._commas(madpca._each('%I', withheld)));
    END IF;
    RETURN madpca._limit_grants(output, source, ARRAY(SELECT madpca._grantees(output)));
END $$;

-- Whether a grant on the relation shows less than all its rows.
CREATE OR REPLACE FUNCTION madpca._guards_its_rows(relation pg_class) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN relation.relrowsecurity OR EXISTS (
        SELECT FROM pg_options_to_table(relation.reloptions)
        WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::boolean END);
END $$;

-- For an output that gets new rows. inherited are the roles that have it by default privileges; for an output of
-- version 0.1.0 that is not known, and NULL. A table that has row security of its own is in its owner's hands.
CREATE OR REPLACE FUNCTION madpca._limit_old_grants(output regclass, source oid, inherited jsonb) RETURNS name[]
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old CONSTANT pg_class := (SELECT c FROM pg_class c WHERE oid = output);
    roles CONSTANT name[] := CASE WHEN inherited IS NULL THEN madpca._default_grantees(old.relowner, old.relnamespace)
                                  ELSE ARRAY(SELECT jsonb_array_elements_text(inherited)::name) END;
BEGIN
    RETURN CASE WHEN madpca._guards_its_rows(old) THEN roles ELSE madpca._limit_grants(output, source, roles) END;
END $$;
