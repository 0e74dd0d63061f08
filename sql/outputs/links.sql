-- The link from a filled column to its model is a CHECK constraint on that column, which is always true.
-- So it is dumped, renamed and dropped with the column, and no list of columns can go out of date.

-- The model's name is in hexadecimal, to read back the same under any setting. The id ties the triggers to it.
CREATE OR REPLACE FUNCTION madpca._filled_by(model text, id text, is_null boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN true;

-- The table with its partitions and the tables that inherit from it, at any depth.
CREATE OR REPLACE FUNCTION madpca._family(relation oid) RETURNS SETOF pg_class
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE family(member) AS (
        SELECT relation UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = member)
    SELECT c.* FROM family JOIN pg_class c ON c.oid = member ORDER BY c.oid;
END $$;

CREATE OR REPLACE FUNCTION madpca._family_tables(relation oid) RETURNS oid[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT oid FROM madpca._family(relation));

-- Our triggers on a table, with the arguments that trigger.sql describes.
CREATE OR REPLACE FUNCTION madpca._triggers(of_relation oid)
RETURNS TABLE (id text, computes boolean, digest text, cause text, trigger_name name, is_copy boolean,
    always_fires boolean, input_numbers int2[])
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ours CONSTANT oid := madpca._function('_keep_current');
BEGIN
    RETURN QUERY
    -- A trigger of version 0.1.0 has no mode. It computes unless the user has switched it off.
    SELECT argument[1], coalesce(argument[2] = 'compute', tgenabled IN ('O', 'A')), argument[3], argument[4], tgname,
        tgparentid <> 0, tgenabled = 'A', tgattr::int2[]
    FROM pg_trigger, string_to_array(encode(tgargs, 'escape'), chr(92) || '000', '') AS argument
    WHERE tgrelid = of_relation AND tgfoid = ours;
END $$;

-- The links of a table. A partition has an inherited copy of its parent's.
CREATE OR REPLACE FUNCTION madpca._links(of_relation oid) RETURNS SETOF madpca._link
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    marker CONSTANT oid := madpca._function('_filled_by');
BEGIN
    RETURN QUERY
    SELECT convert_from(decode(mark[1], 'hex'), 'UTF8'), mark[2], c.conrelid::regclass,
        a.attname::text COLLATE "default", c.oid, c.coninhcount > 0, guard.computes, guard.digest,
        nullif(ARRAY(
            SELECT i.attname::text COLLATE "default"
            FROM unnest(guard.input_numbers) WITH ORDINALITY AS input(attnum, position)
            JOIN pg_attribute i ON i.attrelid = of_relation AND i.attnum = input.attnum ORDER BY input.position), '{}')
    FROM pg_constraint c
    JOIN pg_attribute a ON a.attrelid = of_relation AND a.attnum = c.conkey[1],
        regexp_match(pg_get_expr(c.conbin, c.conrelid),
            '_filled_by"?[(]''([0-9a-f]+)''::"?text"?, ''([0-9a-f]+)''') AS mark,
        LATERAL (SELECT coalesce(bool_or(t.computes), false), max(t.digest), max(t.input_numbers)
                 FROM madpca._triggers(of_relation) t WHERE t.id = mark[2])
            AS guard(computes, digest, input_numbers)
    WHERE c.conrelid = of_relation AND c.contype = 'c' AND marker = ANY (ARRAY(
        SELECT d.refobjid FROM pg_depend d
        WHERE d.classid = c.tableoid AND d.objid = c.oid AND d.refclassid = 'pg_proc'::regclass));
END $$;

-- NULL if no model fills the column.
CREATE OR REPLACE FUNCTION madpca._link_of(relation oid, name text) RETURNS madpca._link
LANGUAGE sql STABLE
RETURN (SELECT l FROM madpca._links(relation) l WHERE l.column_name = name LIMIT 1);

-- The links of all tables, without the inherited copies.
CREATE OR REPLACE FUNCTION madpca._all_links() RETURNS SETOF madpca._link
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    marker CONSTANT oid := madpca._function('_filled_by');
BEGIN
    RETURN QUERY
    SELECT l.* FROM (
        SELECT DISTINCT c.conrelid FROM pg_depend d JOIN pg_constraint c ON c.tableoid = d.classid AND c.oid = d.objid
        WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = marker AND c.coninhcount = 0) AS linked,
        madpca._links(linked.conrelid) l
    WHERE NOT l.is_inherited ORDER BY l.model, l.relation::text, l.column_name;
END $$;

CREATE OR REPLACE FUNCTION madpca._link_text(link madpca._link) RETURNS text
LANGUAGE sql STABLE
RETURN format('column "%s" of %s', (link).column_name, (link).relation);

-- A column that came from another database may name a model that is not here, or that has other numbers here.
CREATE OR REPLACE FUNCTION madpca._check_feeds_no_column(name text, verb text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT text := madpca._stored_digest(name);
    filled CONSTANT text[] := ARRAY(
        SELECT madpca._link_text(l) FROM madpca._all_links() l
        WHERE l.model = name AND stored IS NOT NULL AND coalesce(l.digest, stored) = stored);
BEGIN
    IF filled <> '{}' THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('cannot %s model "%s", because it fills %s', verb, name, madpca._list(filled, '')),
            DETAIL = 'The stored scores would no longer match new rows and queries.',
            HINT = 'Store the new model under another name, and fill the column from it by apply_in_place '
                || 'with overwrite. Or drop the column, or let go of it with release_column.';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION madpca._check_digest(link madpca._link, digest text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF link.digest <> digest THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format(
            '%s was filled by another model named "%s", whose numbers differ',
                madpca._link_text(link), link.model),
            HINT = 'Drop this model and import that one, or fill the column again by apply_in_place with overwrite. '
                || 'Or let go of it with release_column.';
    END IF;
END $$;

-- Dropping a column leaves its triggers behind, idle: one that depended on it would make the drop need CASCADE.
-- Tells whether there were any.
CREATE OR REPLACE FUNCTION madpca._drop_idle_triggers(tables oid[]) RETURNS boolean
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    idle record;
BEGIN
    FOR idle IN
        SELECT relation::regclass, t.trigger_name FROM unnest(tables) AS relation, madpca._triggers(relation) t
        WHERE NOT t.is_copy AND t.id NOT IN (SELECT l.id FROM madpca._links(relation) l)
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', idle.trigger_name, idle.relation);
    END LOOP;
    RETURN FOUND;
END $$;

CREATE OR REPLACE FUNCTION madpca._unlink(link madpca._link) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I',
        link.relation, (SELECT conname FROM pg_constraint WHERE oid = link.constraint_id));
END $$;

CREATE OR REPLACE FUNCTION madpca._release(relation regclass, name text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was_linked boolean;
    had_triggers boolean;
BEGIN
    PERFORM madpca._lock_patiently(format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', relation));
    PERFORM madpca._unlink(link) FROM madpca._link_of(relation, name) AS link WHERE link.id IS NOT NULL;
    was_linked := FOUND;
    had_triggers := madpca._drop_idle_triggers(madpca._family_tables(relation));
    IF NOT (was_linked OR had_triggers) THEN
        RAISE undefined_object USING HINT = 'The function filled_columns lists those that are.',
            MESSAGE = format('column "%s" of %s is not filled by a model', name, relation);
    END IF;
END $$;

-- For uninstall, which even with force leaves it to the user to say what becomes of a filled column.
CREATE OR REPLACE FUNCTION madpca._leave_user_tables() RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    filled CONSTANT text[] := ARRAY(SELECT madpca._link_text(l) FROM madpca._all_links() l);
    ours CONSTANT oid := madpca._function('_keep_current');
BEGIN
    IF filled <> '{}' THEN
        RAISE dependent_objects_still_exist USING HINT = 'Drop the column, or let go of it with release_column.',
            MESSAGE = 'cannot uninstall, because a model fills ' || madpca._list(filled, '');
    END IF;
    PERFORM madpca._drop_idle_triggers(ARRAY(SELECT DISTINCT tgrelid FROM pg_trigger WHERE tgfoid = ours));
END $$;
