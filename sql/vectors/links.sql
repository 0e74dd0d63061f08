-- The link from a filled column to its model is a CHECK constraint on that column, which is always true.
-- So it is dumped, renamed and dropped with the column, and no list of columns can go out of date.

-- The model's name is in hexadecimal, to read back the same under any setting. The id ties a trigger to it.
CREATE OR REPLACE FUNCTION @extschema@._filled_by(model text, id text, is_null boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN true;

-- One of madpca's own, or NULL.
CREATE OR REPLACE FUNCTION @extschema@._function(name name) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT oid FROM pg_proc WHERE proname = name AND pronamespace = @extschema@._schema());
END $$;

-- Of one table, or of all. A partition has an inherited copy of its parent's link.
CREATE OR REPLACE FUNCTION @extschema@._links(of_relation oid DEFAULT NULL)
RETURNS TABLE (model text, id text, relation regclass, column_name text, constraint_name text, is_inherited boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT convert_from(decode(mark[1], 'hex'), 'UTF8'), mark[2], c.conrelid::regclass,
        a.attname::text COLLATE "default",
        c.conname::text COLLATE "default", c.coninhcount > 0
    FROM pg_depend d
    JOIN pg_constraint c ON c.oid = d.objid
    JOIN pg_attribute a ON a.attrelid = c.conrelid AND a.attnum = c.conkey[1],
        regexp_match(pg_get_expr(c.conbin, c.conrelid),
            '_filled_by"?[(]''([0-9a-f]+)''::"?text"?, ''([0-9a-f]+)''') AS mark
    WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = (SELECT @extschema@._function('_filled_by'))
      AND d.classid = 'pg_constraint'::regclass AND c.conrelid = coalesce(of_relation, c.conrelid);
END $$;

-- The triggers that keep columns current, without the copies on partitions.
CREATE OR REPLACE FUNCTION @extschema@._triggers() RETURNS TABLE (id text, relation regclass, trigger_name text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT encode(btrim(tgargs, decode('00', 'hex')), 'escape'), tgrelid::regclass, tgname::text COLLATE "default"
    FROM pg_trigger WHERE tgfoid = (SELECT @extschema@._function('_keep_current')) AND tgparentid = 0;
END $$;

CREATE OR REPLACE FUNCTION @extschema@.filled_columns()
RETURNS TABLE (model text, source regclass, column_name text, has_trigger boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT l.model, l.relation, l.column_name,
        (l.id, l.relation) IN (SELECT t.id, t.relation FROM @extschema@._triggers() t)
    FROM @extschema@._links() l WHERE NOT l.is_inherited ORDER BY l.model, l.relation::text, l.column_name;
END $$;
COMMENT ON FUNCTION @extschema@.filled_columns IS 'The columns that apply_in_place filled, each with its model.';

-- Those of one model, or of all. NULL if there are none.
CREATE OR REPLACE FUNCTION @extschema@._list_filled(name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@._list(nullif(ARRAY(
        SELECT format('column "%s" of %s', column_name, source)
        FROM @extschema@.filled_columns() WHERE model = coalesce(name, model)), '{}'), '');
END $$;

CREATE OR REPLACE FUNCTION @extschema@._check_feeds_no_column(name text, verb text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    filled CONSTANT text := @extschema@._list_filled(name);
BEGIN
    IF filled IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('cannot %s model "%s", because it fills %s', verb, name, filled),
            DETAIL = 'The stored scores would no longer match new rows and queries.',
            HINT = 'Store the new model under another name, and fill the column from it by apply_in_place '
                || 'with overwrite. Or drop the column, or let go of it with release_column.';
    END IF;
END $$;

-- Dropping a column leaves its trigger behind, idle: one that depended on it would make the drop need CASCADE.
CREATE OR REPLACE FUNCTION @extschema@._drop_idle_triggers(of_relation oid) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    idle record;
BEGIN
    FOR idle IN
        SELECT * FROM @extschema@._triggers() t WHERE t.relation = coalesce(of_relation, t.relation)
            AND t.id NOT IN (SELECT l.id FROM @extschema@._links(t.relation) l)
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', idle.trigger_name, idle.relation);
    END LOOP;
END $$;

-- Tells whether there was a link.
CREATE OR REPLACE FUNCTION @extschema@._unlink(relation oid, name text) RETURNS boolean
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link CONSTANT text := (SELECT l.constraint_name FROM @extschema@._links(relation) l WHERE l.column_name = name);
BEGIN
    IF link IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', relation::regclass, link);
    END IF;
    PERFORM @extschema@._drop_idle_triggers(relation);
    RETURN link IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION @extschema@.release_column(source text, column_name text) RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    IF NOT @extschema@._unlink(@extschema@._find_relation(source, @extschema@._caller_path()), column_name) THEN
        RAISE undefined_object USING HINT = 'The function filled_columns lists those that are.',
            MESSAGE = pg_catalog.format('column "%s" of %s is not filled by a model', column_name, source);
    END IF;
END $$;
COMMENT ON FUNCTION @extschema@.release_column IS
    'Cuts a filled column loose from its model, and drops its trigger. The values stay.';

-- For uninstall, which even with force leaves it to the user to say what becomes of a filled column.
CREATE OR REPLACE FUNCTION @extschema@._leave_user_tables() RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    filled CONSTANT text := @extschema@._list_filled(NULL);
BEGIN
    IF filled IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING MESSAGE = 'cannot uninstall, because a model fills ' || filled,
            HINT = 'Drop the column, or let go of it with release_column.';
    END IF;
    PERFORM @extschema@._drop_idle_triggers(NULL);
END $$;
