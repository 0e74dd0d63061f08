-- The one rule by which a group is looked up. A key of the model's own type is compared as GROUP BY compared it.
-- Numbers of different types are compared by value. Any other key is compared by its text, and refused unless each of
-- the model's keys is the text of a value of that type. So a row never matches two groups.

-- NULL for a type that this database lacks. A cast to regtype would need USAGE on the type's schema.
CREATE OR REPLACE FUNCTION madpca._recorded_type(key_type jsonb) RETURNS pg_type
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts CONSTANT name[] := parse_ident(key_type ->> 'type');
BEGIN
    RETURN (SELECT t FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
            WHERE t.typname = parts[2] AND n.nspname = parts[1]);
END $$;

-- Only a collation that is not deterministic changes what is equal, so this is NULL for any other.
CREATE OR REPLACE FUNCTION madpca._loose_collation(name text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts CONSTANT name[] := parse_ident(name);
BEGIN
    RETURN (SELECT c.oid::regcollation::text FROM pg_collation c JOIN pg_namespace n ON n.oid = c.collnamespace
            WHERE c.collname = parts[cardinality(parts)] AND NOT c.collisdeterministic
              AND n.nspname = coalesce(parts[cardinality(parts) - 1], 'pg_catalog') LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION madpca._key_text(key jsonb) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN key #>> '{}';

-- The column, with the SQL and the type by which it is compared with keys of the recorded type.
CREATE OR REPLACE FUNCTION madpca._compared_as(c madpca._column, key_type jsonb) RETURNS madpca._column
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted CONSTANT pg_type := madpca._recorded_type(key_type);
    family CONSTANT text := madpca._type_family(wanted.oid);
    own_family CONSTANT text := madpca._type_family(c.base_type);
    loose_collation CONSTANT text := madpca._loose_collation(key_type ->> 'collation');
    text_sql CONSTANT text := format(CASE WHEN own_family IN ('text', 'integer') THEN '%s::pg_catalog.text'
                                          ELSE 'madpca._key_text(madpca._stable_json(%s))' END, c.key_sql);
BEGIN
    IF wanted.oid IS NULL OR (wanted.oid = c.base_type OR family = 'json' AND own_family = 'json')
        AND loose_collation IS NOT DISTINCT FROM madpca._loose_collation(c.collation_id::regcollation::text)
    THEN
        RETURN c;
    ELSIF family = 'integer' AND own_family = 'integer' THEN
        c.key_type := 'pg_catalog.int8';
        c.key_sql := c.key_sql || '::pg_catalog.int8';
    ELSIF ARRAY[family, own_family] <@ '{integer, fraction}' THEN
        -- Through the text, because a cast from a float to numeric drops digits.
        c.key_type := 'pg_catalog.numeric';
        c.key_sql := text_sql || '::pg_catalog.numeric';
    ELSE
        c.key_type := CASE WHEN family <> 'text' AND (wanted.typcategory = 'S' OR wanted.oid = c.base_type)
            THEN madpca._type_name(wanted.oid) ELSE 'pg_catalog.text' END;
        c.key_sql := concat(CASE WHEN wanted.oid = c.base_type THEN c.key_sql ELSE text_sql END,
            CASE WHEN wanted.oid = 'bpchar'::regtype THEN '::pg_catalog.bpchar' END, '::', c.key_type);
        c.key_type := c.key_type || ' COLLATE ' || coalesce(loose_collation, 'pg_catalog."default"');
        c.key_sql := format('(%s COLLATE %s)', c.key_sql, coalesce(loose_collation, 'pg_catalog."default"'));
    END IF;
    RETURN c;
END $$;

CREATE OR REPLACE FUNCTION madpca._refuse_key_type(
    model madpca._models, c madpca._column, relation_name text, reason text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted CONSTANT text := (madpca._recorded_type(model.key_types -> c.name)).oid::regtype::text;
BEGIN
    RAISE datatype_mismatch USING
        MESSAGE = format('group column "%s" of %s is %s, but %s', c.name, relation_name, c.type,
            concat('the model was grouped by ' || wanted || ', and ', reason)),
        HINT = format('Cast the column to %s in a view.', coalesce(wanted, 'the type that it had in fit'));
END $$;

-- Refuses a column whose type would change one of the keys, as an integer makes 1 of '01'.
CREATE OR REPLACE FUNCTION madpca._check_holds_keys(
    model madpca._models, keys jsonb[], c madpca._column, relation_name text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reason text;
BEGIN
    EXECUTE format($sql$
        SELECT format('that type would make %%s of its key %%s', read, stored)
        FROM unnest($1) AS k(key), jsonb_to_record(jsonb_build_object('v', key -> $2)) AS typed(v %s),
            LATERAL (VALUES (key -> $2, madpca._stable_json(typed.v))) AS pair(stored, read)
        WHERE read <> stored AND madpca._key_text(read) <> madpca._key_text(stored) LIMIT 1$sql$, c.key_type)
    INTO reason USING keys, c.name;
    PERFORM madpca._refuse_key_type(model, c, relation_name, reason) WHERE reason IS NOT NULL;
EXCEPTION WHEN data_exception THEN
    PERFORM madpca._refuse_key_type(model, c, relation_name, format('that type cannot hold its keys (%s)', SQLERRM));
END $$;

-- The source, with its group columns set up to match the model's keys. Give the keys of a model that is not stored.
-- A model that has no record of a key's type is taken to have the source's, if its keys bear that out.
CREATE OR REPLACE FUNCTION madpca._keyed_as_model(
    source madpca._source, model madpca._models, keys jsonb[] DEFAULT NULL) RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c madpca._column;
    wanted oid;
    families text[];
    unrecorded madpca._column;
    are_merged boolean;
BEGIN
    FOR i IN 1 .. cardinality(source.groups) LOOP
        c := source.groups[i];
        wanted := (madpca._recorded_type(model.key_types -> c.name)).oid;
        families := ARRAY[madpca._type_family(c.base_type), madpca._type_family(wanted)];
        IF wanted IS NULL OR families[1] <> families[2] AND NOT families <@ '{integer, fraction}' THEN  -- by text
            IF keys IS NULL THEN  -- a role that gives them may have no right to read stored models
                keys := ARRAY(SELECT group_key FROM madpca._fits f WHERE f.model = (_keyed_as_model.model).model);
            END IF;
            PERFORM madpca._check_holds_keys(model, keys, c, source.name);
        END IF;
        IF wanted IS NULL THEN
            unrecorded := c;
        END IF;
        source.groups[i] := madpca._compared_as(c, model.key_types -> c.name);
    END LOOP;
    IF unrecorded.name IS NOT NULL THEN
        EXECUTE format('SELECT true FROM %s g %s HAVING count(*) > 1',
            madpca._with_keys_sql(source, '(SELECT unnest($1) AS group_key)'), madpca._group_by_sql(source))
        INTO are_merged USING keys;
    END IF;
    IF are_merged THEN
        PERFORM madpca._refuse_key_type(model, unrecorded, source.name, 'in that type two of its keys are equal');
    END IF;
    RETURN source;
END $$;

-- As _keyed_as_model, for rows whose keys will be stored. So the model's type has to hold them all.
CREATE OR REPLACE FUNCTION madpca._keyed_for_update(source madpca._source, model madpca._models)
RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keyed madpca._source := madpca._keyed_as_model(source, model);
    c madpca._column;
    wanted pg_type;
BEGIN
    FOR i IN 1 .. cardinality(source.groups) LOOP
        c := keyed.groups[i];
        wanted := madpca._recorded_type(model.key_types -> c.name);
        CONTINUE WHEN wanted.oid IS NULL OR wanted.typcategory = 'S' OR wanted.oid = c.base_type;
        IF madpca._type_family(wanted.oid) = 'json' AND madpca._type_family(c.base_type) <> 'json' THEN
            PERFORM madpca._refuse_key_type(model, c, source.name, 'its keys would be stored as text');
        END IF;
        -- The cast raises an error that names the type, for a key that does not fit.
        c.key_sql := format('%s::pg_catalog.text::%s', CASE c.key_type WHEN 'pg_catalog.numeric'
            THEN format('pg_catalog.trim_scale(%s)', c.key_sql) ELSE c.key_sql END, madpca._type_name(wanted.oid));
        c.key_type := madpca._type_name(wanted.oid);
        keyed.groups[i] := CASE WHEN madpca._type_family(wanted.oid) = 'json' THEN source.groups[i] ELSE c END;
    END LOOP;
    RETURN keyed;
END $$;

-- The stored key of the group that a key written as JSON means, or NULL.
CREATE OR REPLACE FUNCTION madpca._stored_key(name text, key jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model CONSTANT madpca._models := madpca._find_model(name);
    group_by CONSTANT text[] := ARRAY(SELECT jsonb_array_elements_text(model.options -> 'group_by'));
    source madpca._source;
    c madpca._column;
    wanted pg_type;
    loose_collation text;
    spelt jsonb;
    has_one_spelling boolean := true;
BEGIN
    IF NOT (CASE WHEN jsonb_typeof(key) = 'object' THEN key ?& group_by AND key - group_by = '{}' ELSE false END) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('group_key must be %s, not %s',
            CASE WHEN group_by = '{}' THEN '{} for a model without groups'
                 ELSE format('an object with the keys %s', to_jsonb(group_by)) END, coalesce(key::text, 'NULL'));
    END IF;
    source.groups := '{}';
    FOREACH c.name IN ARRAY group_by LOOP
        wanted := madpca._recorded_type(model.key_types -> c.name);
        loose_collation := madpca._loose_collation(model.key_types -> c.name ->> 'collation');
        c.key_type := CASE WHEN wanted.oid IS NULL OR madpca._type_family(wanted.oid) = 'json' THEN 'jsonb'
                           WHEN madpca._type_family(wanted.oid) IN ('integer', 'fraction') THEN 'numeric'
                           WHEN wanted.typtype = 'e' THEN 'text'
                           ELSE madpca._type_name(wanted.oid) END
            || coalesce(' COLLATE ' || loose_collation, '');
        EXECUTE format('SELECT madpca._stable_json(v) FROM jsonb_to_record($1) AS typed(v %s)', c.key_type)
        INTO spelt USING jsonb_build_object('v', key -> c.name);
        key := key || jsonb_build_object(c.name, spelt);
        has_one_spelling := has_one_spelling AND loose_collation IS NULL
            AND (c.key_type IN ('jsonb', 'numeric', 'text')
                 OR wanted.oid = ANY ('{text, varchar, bpchar, bool, uuid, date, timestamp, timestamptz}'::regtype[]));
        source.groups := source.groups || c;
    END LOOP;
    IF has_one_spelling THEN
        RETURN (SELECT f.group_key FROM madpca._fits f
                WHERE f.model = name AND jsonb_hash(f.group_key) = jsonb_hash(key) AND f.group_key = key);
    END IF;
    EXECUTE format('SELECT f.group_key FROM %s f, %s given WHERE %s',
        madpca._with_keys_sql(source, '(SELECT group_key FROM madpca._fits WHERE model = $1)'),
        madpca._with_keys_sql(source, '(SELECT $2 AS group_key)'), madpca._same_group_sql(source, 'f', 'given'))
    INTO spelt USING name, key;
    RETURN spelt;
END $$;
