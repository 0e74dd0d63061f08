-- The triggers that guard a filled column: making them, and taking over a column that had none.

-- In the order in which they fire. None may name the filled column, or dropping that would need CASCADE.
CREATE OR REPLACE FUNCTION madpca._guard_events(relation oid, link_id text, inputs text[])
RETURNS TABLE (number integer, cause text, event text, condition text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    watched CONSTANT text[] := madpca._base_columns(relation, inputs);
    -- Unlike UPDATE OF, this sees what an earlier trigger has changed. It also needs no equality for the types.
    inputs_differ CONSTANT text := format('record_image_ne(ROW(%s), ROW(%s))',
        madpca._commas(madpca._each('OLD.%I', watched)),
        madpca._commas(madpca._each('NEW.%I', watched)));
    is_followed CONSTANT text := 'madpca._has_later_trigger(NEW.tableoid)';
BEGIN
    RETURN QUERY VALUES
        (1, 'scores_changed', 'BEFORE UPDATE', $sql$current_setting('madpca.filling', true) IS DISTINCT FROM 'on'$sql$),
        (2, 'inputs_changed', 'BEFORE UPDATE', inputs_differ),
        (3, 'inputs_set', 'BEFORE INSERT OR UPDATE OF ' || madpca._commas(madpca._each('%I', inputs)), NULL),
        (4, 'inserted', 'AFTER INSERT', is_followed),
        (5, 'updated', 'AFTER UPDATE', inputs_differ || ' AND ' || is_followed),
        -- This one names no input, so it outlives those that DROP COLUMN ... CASCADE takes away.
        (6, 'input_dropped', 'BEFORE INSERT OR UPDATE',
            format('madpca._has_lost_input(%L::regclass, %L)', relation::regclass, link_id));
END $$;

-- Whether every table of the family has all the triggers, and none has been switched off since they were made.
CREATE OR REPLACE FUNCTION madpca._is_guarded(link madpca._link) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    causes CONSTANT text[] := ARRAY(
        SELECT cause FROM madpca._guard_events(link.relation, link.id, link.inputs));
BEGIN
    RETURN link.digest IS NOT NULL AND NOT EXISTS (
        SELECT FROM madpca._family(link.relation) f WHERE NOT causes <@ ARRAY(
            SELECT t.cause FROM madpca._triggers(f.oid) t WHERE t.id = link.id AND t.always_fires));
END $$;

-- Makes the triggers that the link describes, in place of those that it has. PostgreSQL copies them to partitions,
-- but not to tables that inherit. They fire on a logical replica too.
CREATE OR REPLACE FUNCTION madpca._guard(link madpca._link) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Triggers fire in the order of their names, and these must see what the user's own have set. They must also follow
    -- those of the filled columns that this one is computed from, at any remove, so the name counts those.
    prefix CONSTANT text := (
        WITH RECURSIVE upstream(id, needs) AS (
            SELECT NULL::text, link.inputs
            UNION
            SELECT l.id, madpca._link_inputs(l) FROM upstream JOIN madpca._links(link.relation) l
                ON l.column_name = ANY (madpca._base_columns(link.relation, needs)))
        SELECT format('~madpca_%s_%s_', to_char(count(id), 'FM000'), link.id) FROM upstream);
    made text[] := '{}';
    t record;
BEGIN
    FOR t IN
        -- With the table in the name, one that has its own triggers can still be attached as a partition.
        SELECT f.oid::regclass AS relation, format('%s%s_%s', prefix, f.oid, e.number) AS name, e.*
        FROM madpca._family(link.relation) f, madpca._guard_events(f.oid, link.id, link.inputs) e
        WHERE f.oid = link.relation OR NOT f.relispartition
    LOOP
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER %I %s ON %s FOR EACH ROW %s
                EXECUTE FUNCTION madpca._keep_current(%L, %L, %L, %L)',
            t.name, t.event, t.relation, 'WHEN (' || t.condition || ')',
            link.id, CASE WHEN link.computes THEN 'compute' ELSE 'clear' END, link.digest, t.cause);
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', t.relation, t.name);
        made := made || t.name;
    END LOOP;
    -- Version 0.1.0 could give a trigger to a single partition, which goes on computing its scores.
    FOR t IN
        SELECT f.oid::regclass AS relation, old.trigger_name
        FROM madpca._family(link.relation) f, madpca._triggers(f.oid) old
        WHERE old.id = link.id AND NOT old.is_copy AND old.trigger_name::text <> ALL (made)
          AND (f.oid = link.relation OR old.digest IS NOT NULL)
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', t.trigger_name, t.relation);
    END LOOP;
END $$;

-- ATTACH PARTITION copies the triggers, but checks no scores. So a partition is unchecked until its copy has
-- a comment, which DETACH drops with it.
CREATE OR REPLACE FUNCTION madpca._unchecked_partitions(link madpca._link)
RETURNS TABLE (part regclass, trigger_name name, is_owned boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT f.oid::regclass, t.trigger_name, pg_has_role(f.relowner, 'USAGE')
    FROM madpca._family(link.relation) f, madpca._triggers(f.oid) t
    WHERE f.relkind = 'r' AND t.id = link.id AND t.is_copy AND t.cause = 'inputs_set' AND (
        SELECT obj_description(g.oid, 'pg_trigger') IS NULL FROM pg_trigger g
        WHERE g.tgrelid = f.oid AND g.tgname = t.trigger_name);
END $$;

-- Corrects the scores in tables that were without their triggers for a time. They must be locked.
CREATE OR REPLACE FUNCTION madpca._correct_scores(link madpca._link, caller_path text, tables oid[]) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    -- An old snapshot hides a row's latest change, but locking the row then fails.
    rows_clause CONSTANT text := format('WHERE t.%I IS NOT NULL %s', link.column_name,
        CASE WHEN current_setting('transaction_isolation') <> 'read committed' THEN 'FOR NO KEY UPDATE' END);
    corrected CONSTANT bigint := (
        SELECT sum(madpca._write_scores(madpca._link_of(f.oid, link.column_name), caller_path, rows_clause))
        FROM madpca._family(link.relation) f WHERE f.relkind = 'r' AND f.oid = ANY (tables));
    checked record;
BEGIN
    FOR checked IN SELECT * FROM madpca._unchecked_partitions(link) WHERE is_owned AND part = ANY (tables) LOOP
        EXECUTE format('COMMENT ON TRIGGER %I ON %s IS %L',
            checked.trigger_name, checked.part, 'madpca has checked the scores that this partition came with.');
    END LOOP;
    IF corrected > 0 THEN
        RAISE WARNING 'corrected the stale scores of % in %',
            madpca._counted(corrected, 'row'), madpca._link_text(link);
    END IF;
END $$;

-- Locks a table in order to change its links. Nothing weaker may be held first: an upgrade would deadlock with an
-- application that has read the table and then writes to it.
CREATE OR REPLACE FUNCTION madpca._lock_to_link(relation regclass, name text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM madpca._lock_patiently(
        format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', relation), format('SELECT madpca._lock_model(%L)', name));
    -- A transaction with an older snapshot cannot see the link. This makes it fail if it changes the model.
    UPDATE madpca._models SET last_filled_at = now() WHERE model = name;
END $$;

-- Guards the columns that version 0.1.0 filled, or whose link LIKE copied. Returns what stopped it for some, or NULL.
CREATE OR REPLACE FUNCTION madpca._upgrade_links(table_oid regclass) RETURNS text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    path CONSTANT text := current_setting('search_path');
    link madpca._link;
    model madpca._models;
    problems text[];
BEGIN
    FOR link IN SELECT * FROM madpca._links(table_oid) WHERE digest IS NULL AND NOT is_inherited LOOP
        BEGIN
            PERFORM madpca._lock_to_link(table_oid, link.model);
            model := madpca._find_model(link.model);
            IF link.inputs IS NULL THEN
                PERFORM madpca._source_for(model, table_oid, path);
                link.inputs := madpca._input_names(model);
            END IF;
            link.digest := madpca._stored_digest(link.model);
            PERFORM madpca._guard(link);
            PERFORM madpca._correct_scores(link, path, madpca._family_tables(table_oid));
        -- The table's own triggers and constraints run here, so the error can be of any kind.
        EXCEPTION WHEN OTHERS THEN
            problems := problems || format('column "%s": %s', link.column_name, SQLERRM);
        END;
    END LOOP;
    RETURN array_to_string(problems, '; ');
END $$;
