-- Writing the table or view of apply and inverse. replace takes only what one of them made.

-- The quoted, qualified name of an output that is new, or that may be replaced. inverse gives the columns that
-- it restores.
CREATE OR REPLACE FUNCTION madpca._claim_model_output(
    name text, output text, caller_path text, source oid, replace boolean, restored text[] DEFAULT '{}')
RETURNS text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target CONSTANT text := madpca._claim_output(output, caller_path, source, coalesce(replace, false));
    old CONSTANT pg_class := (SELECT c FROM pg_class c WHERE oid = to_regclass(target));
BEGIN
    IF old.oid IS NULL THEN
        RETURN target;
    ELSIF target = (madpca._find_model(name)).source THEN
        RAISE invalid_parameter_value USING HINT = 'Choose another name.',
            MESSAGE = format('output %s is the source that model "%s" was fitted on', old.oid::regclass, name);
    ELSIF old.oid IN (  -- all that the source reads, through views, partitions and inheritance
        WITH RECURSIVE reached(oid) AS (
            SELECT source
            UNION
            SELECT next.oid FROM reached, LATERAL (
                SELECT d.refobjid FROM pg_rewrite r JOIN pg_depend d ON d.classid = r.tableoid AND d.objid = r.oid
                WHERE r.ev_class = reached.oid AND r.ev_type = '1' AND d.refclassid = 'pg_class'::regclass
                UNION ALL
                SELECT inhrelid FROM pg_inherits WHERE inhparent = reached.oid) AS next(oid))
        SELECT * FROM reached)
    THEN
        RAISE dependent_objects_still_exist USING HINT = 'Choose another name.',
            MESSAGE = format('cannot replace %s, because other objects depend on it', target),
            DETAIL = format('The source, %s, reads it.', source::regclass);
    ELSIF NOT (CASE old.relkind
        WHEN 'v' THEN EXISTS (SELECT FROM madpca._views() WHERE view = old.oid AND NOT is_edited)
        WHEN 'r' THEN madpca._mark_of(old.oid) IS NOT NULL OR madpca._is_unmarked_output(old.oid, source, restored)
        ELSE false END)
    THEN
        RAISE wrong_object_type USING HINT = 'Drop it yourself, or choose another name.',
            MESSAGE = format('cannot replace %s: it is not a table or view that apply or inverse made', target);
    ELSIF EXISTS (SELECT FROM pg_inherits WHERE old.oid IN (inhrelid, inhparent)) THEN
        RAISE wrong_object_type USING HINT = 'Choose another name.',
            MESSAGE = format('cannot replace %s: it is a partition, or shares its rows by inheritance', target);
    END IF;
    RETURN target;
END $$;

-- Drops the output, if there is one, and returns the roles from which its owner had withheld it.
CREATE OR REPLACE FUNCTION madpca._drop_output(target text) RETURNS name[]
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old CONSTANT pg_class := (SELECT c FROM pg_class c WHERE oid = to_regclass(target));
    has_settings CONSTANT boolean := CASE old.relkind WHEN 'v' THEN old.reloptions IS NOT NULL
        OR EXISTS (SELECT FROM madpca._grantees(old.oid)) ELSE NOT madpca._is_untouched(old.oid) END;
    added CONSTANT text[] := ARRAY(
        SELECT attname FROM pg_attribute WHERE attrelid = old.oid AND NOT attisdropped
            AND attnum > (madpca._mark_of(old.oid) -> 'column_count')::integer);
    withheld CONSTANT name[] := ARRAY(
        SELECT role FROM unnest(madpca._default_grantees(old.relowner, old.relnamespace)) AS role
        WHERE madpca._guards_its_rows(old) OR role NOT IN (SELECT madpca._grantees(old.oid, 'SELECT')));
    dependents text;
BEGIN
    IF old.oid IS NULL THEN
        RETURN '{}';
    ELSIF added <> '{}' THEN
        RAISE wrong_object_type USING HINT = 'Drop the column or the table yourself, or choose another name.',
            MESSAGE = format('cannot replace %s: that would lose the added column %s', target, madpca._list(added));
    END IF;
    EXECUTE format('DROP %s %s', CASE old.relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, target);
    IF has_settings THEN
        RAISE NOTICE '% changes its columns or its kind, so it is made anew, without its grants, indexes or policies',
            target;
    END IF;
    RETURN CASE WHEN has_settings OR old.relkind = 'v' THEN withheld ELSE '{}' END;
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
    RAISE dependent_objects_still_exist USING DETAIL = dependents, HINT = 'Drop them first, or choose another name.',
        MESSAGE = format('cannot replace %s with other columns, because other objects depend on it', target);
END $$;

-- Tells how many of the rows that were written have NULL in the marker column.
CREATE OR REPLACE FUNCTION madpca._report_nulls(target text, marker text, written bigint, fits madpca._fits[])
RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    without bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM %s WHERE %I IS NULL', target, marker) INTO without;
    IF without > 0 THEN
        RAISE NOTICE '% of % got NULL, for a missing value%', without, madpca._counted(written, 'row'),
            CASE WHEN fits[1].group_key <> '{}' THEN ' or an unknown group' ELSE '' END;
    END IF;
END $$;

-- Gives the table the rows of another, and keeps all else.
CREATE OR REPLACE FUNCTION madpca._refill(target regclass, new_rows regclass, caller_path text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Its policies say who may read the rows. They must not keep its owner from writing them.
    is_forced CONSTANT boolean := (SELECT relforcerowsecurity FROM pg_class WHERE oid = target);
    referring CONSTANT text := (
        SELECT string_agg(DISTINCT conrelid::regclass::text, ', ') FROM pg_constraint
        WHERE confrelid = target AND conrelid <> target);
BEGIN
    IF referring IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING HINT = 'Drop that foreign key, or choose another name.',
            MESSAGE = format('cannot replace %s, because %s refers to its rows', target, referring);
    END IF;
    PERFORM madpca._execute(caller_path, concat(
        format('TRUNCATE %s;', target),
        CASE WHEN is_forced THEN format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY;', target) END,
        format('INSERT INTO %s OVERRIDING SYSTEM VALUE SELECT * FROM %s;', target, new_rows),
        CASE WHEN is_forced THEN format('ALTER TABLE %s FORCE ROW LEVEL SECURITY;', target) END));
END $$;

-- Writes a target that was claimed, and returns its row count. A table on which users have set something keeps it, if its
-- columns stay the same. Its new rows are written apart first, which can be done in parallel and while others read it.
CREATE OR REPLACE FUNCTION madpca._write_output(
    name text, target text, query text, caller_path text, fits madpca._fits[], marker text, source oid)
RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old CONSTANT oid := (SELECT oid FROM pg_class WHERE oid = to_regclass(target) AND relkind = 'r');
    apart CONSTANT text := format('%I.%I', (parse_ident(target))[1], 'madpca_' || gen_random_uuid());
    is_refilled boolean := false;
    inherited name[];
    withheld name[];
    written bigint;
BEGIN
    IF madpca._is_untouched(old) THEN  -- so that it stays so
        EXECUTE format('LOCK TABLE %s', target);
    END IF;
    IF madpca._is_untouched(old) THEN
        EXECUTE format('DROP TABLE %s', target);
    ELSIF old IS NOT NULL THEN
        PERFORM madpca._execute(caller_path, format('CREATE TABLE %s AS %s WITH NO DATA', apart, query), fits);
        is_refilled := ARRAY(SELECT (c.name, c.type, c.collation_id) FROM unnest(madpca._columns(apart::regclass)) AS c)
            = ARRAY(SELECT (c.name, c.type, c.collation_id) FROM unnest(madpca._columns(old)) AS c);
        EXECUTE format('DROP TABLE %s', apart);
    END IF;
    IF is_refilled THEN
        written := madpca._write_beside(source, apart, query, caller_path, fits, is_logged => false);
        PERFORM madpca._report_nulls(apart, marker, written, fits);
        PERFORM madpca._refill(old, apart::regclass, caller_path);
        EXECUTE format('DROP TABLE %s', apart);
        inherited := madpca._limit_old_grants(old, source, madpca._mark_of(old) -> 'inherited');
    ELSE
        withheld := CASE WHEN to_regclass(target) IS NULL THEN '{}' ELSE madpca._drop_output(target) END;
        written := madpca._write_beside(source, target, query, caller_path, fits, is_logged => true);
        PERFORM madpca._report_nulls(target, marker, written, fits);
        inherited := madpca._limit_new_grants(target::regclass, source, withheld);
    END IF;
    PERFORM madpca._mark(target::regclass, name, madpca._basis_of(name, fits), inherited,
        NOT is_refilled AND withheld = '{}');
    RETURN written;
END $$;

-- A view whose columns stay, or only grow, keeps what users have set on it.
CREATE OR REPLACE FUNCTION madpca._write_view_output(
    name text, target text, source oid, caller_path text, given jsonb) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old record;
    inherited name[];
    withheld name[];
BEGIN
    SELECT * INTO old FROM madpca._views() WHERE view = to_regclass(target);
    IF FOUND THEN
        BEGIN
            inherited := madpca._limit_old_grants(old.view, source, old.recipe -> 'inherited');
            PERFORM madpca._write_view(name, target, source, caller_path, given || jsonb_build_object('inherited', inherited));
            RETURN;
        EXCEPTION WHEN invalid_table_definition THEN  -- its columns differ
            NULL;
        END;
    END IF;
    withheld := madpca._drop_output(target);
    inherited := ARRAY(
        SELECT role FROM pg_roles r, pg_namespace n, unnest(madpca._default_grantees(r.oid, n.oid)) AS role
        WHERE r.rolname = current_user AND n.nspname = (parse_ident(target))[1] AND role <> ALL (withheld)
          AND madpca._sees_all_of(role, source));
    PERFORM madpca._write_view(name, target, source, caller_path, given || jsonb_build_object('inherited', inherited));
    PERFORM madpca._limit_new_grants(target::regclass, source, withheld);
END $$;
