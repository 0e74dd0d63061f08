-- The table that a client's load copies a data frame into.

CREATE OR REPLACE FUNCTION madpca._owner_and_grants(relation oid) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT concat(relowner, ' ', unnest(coalesce(relacl, acldefault('r', relowner))))
        FROM pg_class WHERE oid = relation ORDER BY 1);
END $$;

-- Empties a table that has these columns. One with other columns is made anew, if only its rows are lost.
CREATE OR REPLACE FUNCTION madpca._empty_table(old regclass, columns text[]) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target CONSTANT text := madpca._qualified(old);
    old_columns CONSTANT text[] := ARRAY(SELECT format('%I %s', name, type) FROM unnest(madpca._columns(old)));
    lacking CONSTANT text[] := ARRAY(SELECT c FROM unnest(old_columns) AS c WHERE c <> ALL (columns));
    added CONSTANT text[] := ARRAY(SELECT c FROM unnest(columns) AS c WHERE c <> ALL (old_columns));
    access CONSTANT text[] := madpca._owner_and_grants(old);
    -- What users have put on the table, or built on it.
    lost text[] := ARRAY(
        SELECT pg_describe_object(classid, objid, objsubid) FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = old AND deptype <> 'i'
        UNION SELECT 'row security' FROM pg_class WHERE oid = old AND relrowsecurity
        UNION SELECT 'grants on columns' FROM pg_attribute WHERE attrelid = old AND attacl <> '{}'
        UNION SELECT 'comments' FROM pg_description WHERE classoid = 'pg_class'::regclass AND objoid = old
        ORDER BY 1);
BEGIN
    IF lacking = '{}' AND added = '{}' THEN
        IF EXISTS (SELECT FROM pg_constraint WHERE confrelid = old AND conrelid <> old) THEN
            RAISE dependent_objects_still_exist USING HINT = 'Choose another name.',
                MESSAGE = format('cannot replace %s: a foreign key refers to its rows', target);
        END IF;
        EXECUTE 'TRUNCATE ONLY ' || target;
        RETURN;
    END IF;
    IF lost = '{}' THEN
        EXECUTE format('DROP TABLE %1$s; CREATE TABLE %1$s (%2$s)', target, madpca._commas(columns));
        IF madpca._owner_and_grants(target::regclass) = access THEN
            RETURN;
        END IF;
        lost := '{its owner or grants}';
    END IF;
    RAISE dependent_objects_still_exist USING
        MESSAGE = format('cannot give %s other columns, because it would lose %s', target,
            madpca._commas(lost[:3])),
        DETAIL = concat_ws(' ', 'Only the table has: ' || nullif(madpca._commas(lacking[:5]), '') || '.',
                                'Only the new rows have: ' || nullif(madpca._commas(added[:5]), '') || '.'),
        HINT = 'Give the rows the table''s columns and types, drop the table yourself, or choose another name.';
END $$;

-- Returns the quoted, qualified name of an empty table with these columns. Types are as format_type writes them.
CREATE OR REPLACE FUNCTION madpca._table_to_load(
    name text, caller_path text, names text[], types text[], replace boolean) RETURNS text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    parts CONSTANT text[] := madpca._name_parts(name, 'name');
    own_name CONSTANT text := parts[cardinality(parts)];
    too_long CONSTANT text := (SELECT min(n) FROM unnest(names || parts) AS n WHERE n <> n::name::text);
    quoted CONSTANT text := array_to_string(madpca._each('%I', parts), '.');
    columns CONSTANT text[] := madpca._each('%I %s', names, types);
    old pg_class;
BEGIN
    IF too_long IS NOT NULL THEN
        RAISE name_too_long USING MESSAGE = format('name "%s" is longer than 63 bytes', too_long),
            HINT = 'Shorten it: PostgreSQL would cut it off.';
    END IF;
    -- Two loads of one table take turns.
    PERFORM pg_advisory_xact_lock(hashtextextended('madpca load ' || own_name, 0));
    SELECT * INTO old FROM pg_class WHERE oid = madpca._look_up(parts, caller_path);
    IF NOT FOUND THEN
        PERFORM madpca._execute(caller_path, format('CREATE TABLE %s (%s)', quoted, madpca._commas(columns)));
    ELSIF replace IS NOT TRUE THEN
        RAISE duplicate_table USING MESSAGE = format('%s already exists', madpca._qualified(old.oid)),
            HINT = 'Set replace to overwrite its rows, or choose another name.';
    ELSIF old.relkind <> 'r' OR EXISTS (SELECT FROM pg_inherits WHERE old.oid IN (inhrelid, inhparent))
        OR old.relnamespace = 'pg_catalog'::regnamespace
        OR old.relnamespace = madpca._schema() AND starts_with(own_name, '_')
    THEN
        RAISE wrong_object_type USING HINT = 'Choose another name.',
            MESSAGE = format('cannot replace %s: it is not a plain table of yours', madpca._qualified(old.oid));
    ELSE
        EXECUTE 'LOCK TABLE ' || madpca._qualified(old.oid);
        PERFORM madpca._empty_table(old.oid, columns);
    END IF;
    RETURN madpca._qualified(madpca._look_up(parts, caller_path));
END $$;
