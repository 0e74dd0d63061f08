-- Sets `ledger`, and `owner`: the role that owns the installation, or will.
SELECT oid, pg_get_userbyid(relowner) INTO ledger, owner
FROM pg_class WHERE relnamespace = home AND relname = '_madpca_installation';
IF ledger IS NULL AND is_superuser THEN
    -- A schema's owner can replace anything in it, so a superuser installs there on that role's behalf.
    SELECT r.rolname INTO owner FROM pg_namespace n, pg_database d, pg_roles r
    WHERE n.oid = home AND d.datname = current_database() AND NOT r.rolsuper
      AND r.oid = CASE n.nspowner WHEN 'pg_database_owner'::regrole THEN d.datdba ELSE n.nspowner END;
END IF;
owner := coalesce(owner, current_user);
IF NOT pg_has_role(owner, 'MEMBER') THEN
    RAISE insufficient_privilege USING HINT = 'Run this as that role, or as a superuser.',
        MESSAGE = format('permission denied: madpca in schema "%s" belongs to %s', target, owner);
END IF;

-- A superuser's own installation runs with all rights, so no other role may have put code in its way.
IF (SELECT rolsuper FROM pg_roles WHERE rolname = owner) THEN
    DECLARE
        planted CONSTANT text := (
            SELECT string_agg(DISTINCT pg_describe_object(o.catalog, o.oid, 0), ', ') FROM (
                SELECT tableoid, oid, proowner FROM pg_proc WHERE pronamespace = home AND proname = ANY (@names@)
                UNION ALL
                SELECT tableoid, oid, typowner FROM pg_type
                WHERE typnamespace = home AND typname = ANY (@names@) AND typelem = 0
                UNION ALL
                -- A trigger has no owner. It may be the work of its function's owner, or of whoever may add one.
                SELECT t.tableoid, t.oid, author
                FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_proc p ON p.oid = t.tgfoid, unnest(
                    p.proowner || ARRAY(SELECT grantee FROM aclexplode(c.relacl) WHERE privilege_type = 'TRIGGER')
                ) AS author
                WHERE c.relnamespace = home AND c.relname = ANY (@relations@) AND NOT t.tgisinternal
            ) AS o(catalog, oid, author) WHERE o.author NOT IN (SELECT oid FROM pg_roles WHERE rolsuper));
    BEGIN
        IF planted IS NOT NULL THEN
            RAISE insufficient_privilege USING DETAIL = planted, HINT = 'Drop these, or use another schema.',
                MESSAGE = format('schema "%s" holds other roles'' objects that madpca would run as a superuser',
                    target);
        END IF;
    END;
END IF;
