-- Keeps a filled column current. No name is written into the trigger: the column comes from the link, and the
-- inputs from the trigger's own UPDATE OF list, so any of them can be renamed.

-- A query of the scores of the row $1 under the model $2. inputs are its features, then its groups.
CREATE OR REPLACE FUNCTION @extschema@._row_scores_sql(model @extschema@._models, inputs @extschema@._column[])
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    features CONSTANT @extschema@._column[] := inputs[:cardinality(model.columns)];
    source @extschema@._source;
    key @extschema@._column;
    scores_sql text := format('@extschema@.project($2, %s, m.group_key)', CASE
        -- A model that fills in missing values does so for a missing array too.
        WHEN model.is_array THEN format(
            'coalesce(%s::float8[], array_fill(NULL::float8, ARRAY[cardinality(m.mean)]))', features[1].value_sql)
        ELSE format('ARRAY[%s]', @extschema@._commas(ARRAY(SELECT value_sql FROM unnest(features)))) END);
BEGIN
    IF features[1].kind = 'vector' AND @extschema@._function('_as_vector') IS NOT NULL THEN
        scores_sql := format('coalesce(@extschema@.project($2, t.%I, m.group_key)::real[]::float8[], %s)',
                             features[1].name, scores_sql);
    END IF;
    source.groups := '{}';
    FOREACH key IN ARRAY inputs[cardinality(model.columns) + 1:] LOOP
        key.name := model.options -> 'group_by' ->> cardinality(source.groups);
        source.groups := source.groups || key;
    END LOOP;
    source.name := 'the table';
    source := @extschema@._keyed_as_model(source, model);
    RETURN format('SELECT %s FROM (SELECT ($1).*) t, LATERAL (SELECT %s) r, %s m WHERE %s', scores_sql,
        (SELECT string_agg(format('%s AS k%s', key_sql, ordinality), ', ') FROM unnest(source.groups) WITH ORDINALITY),
        @extschema@._with_keys_sql(source,
            '(SELECT group_key, mean FROM @extschema@._fits WHERE model = $2 AND n_components > 0)'),
        @extschema@._same_group_sql(source, 'r', 'm'));
END $$;

-- The column to fill, and a query of its new value as text. NULL once the column has been dropped.
CREATE OR REPLACE FUNCTION @extschema@._refresh_of(
    table_oid oid, trigger_name text, link_id text, OUT model text, OUT column_name text, OUT query text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns @extschema@._column[];
BEGIN
    SELECT l.model, l.column_name INTO model, column_name FROM @extschema@._links(table_oid) l WHERE l.id = link_id;
    IF FOUND THEN
        columns := @extschema@._columns(table_oid);
        query := format('SELECT (%s)::%s::text',
            @extschema@._row_scores_sql(@extschema@._find_model(model), ARRAY(
                SELECT c FROM pg_trigger t, unnest(t.tgattr::int2[]) WITH ORDINALITY AS input(attnum, i),
                    pg_attribute a, unnest(columns) AS c
                WHERE t.tgrelid = table_oid AND t.tgname = trigger_name::name
                  AND a.attrelid = table_oid AND a.attnum = input.attnum AND c.name = a.attname::text
                ORDER BY input.i)),
            (SELECT type FROM unnest(columns) WHERE name = column_name));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._keep_current() RETURNS trigger
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    refresh record;
    scores text;
BEGIN
    PERFORM @await_upgrade@;
    refresh := @extschema@._refresh_of(TG_RELID, TG_NAME, TG_ARGV[0]);
    IF refresh.query IS NULL THEN
        RETURN NEW;
    END IF;
    EXECUTE refresh.query INTO scores USING NEW, refresh.model;
    RETURN jsonb_populate_record(NEW, jsonb_build_object(refresh.column_name, scores));
END $$;

CREATE OR REPLACE FUNCTION @extschema@._add_trigger(source @extschema@._source, link_id text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    inputs CONSTANT text[] := @extschema@._names(source.features || source.groups);
    generated CONSTANT text[] := ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = source.relation AND attname::text = ANY (inputs) AND attgenerated <> '');
BEGIN
    IF generated <> '{}' THEN
        RAISE feature_not_supported USING HINT = 'Leave out trigger, and call apply_in_place again for new rows.',
            MESSAGE = format('a trigger cannot read column %s of %s, which is generated',
                @extschema@._list(generated), source.name);
    ELSIF EXISTS (SELECT FROM pg_class WHERE oid = source.relation AND relkind = 'r')
        AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = source.relation)
    THEN
        RAISE feature_not_supported USING HINT = 'Leave out trigger, and call apply_in_place again for new rows.',
            MESSAGE = format('a trigger on %s would miss the rows of the tables that inherit from it', source.name);
    END IF;
    -- Triggers fire in the order of their names, and this one should see what the user's own have set.
    EXECUTE format(
        'CREATE TRIGGER %I BEFORE INSERT OR UPDATE OF %s ON %s FOR EACH ROW
            EXECUTE FUNCTION @extschema@._keep_current(%L)',
        'zz_madpca_' || link_id, @extschema@._commas(@extschema@._each('%I', inputs)), source.name, link_id);
END $$;

-- A trigger follows a renamed input, while a batch finds its inputs by name. They must not read different columns.
CREATE OR REPLACE FUNCTION @extschema@._check_trigger_inputs(source @extschema@._source, link_id text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    by_name CONSTANT text[] := @extschema@._names(source.features || source.groups);
    by_trigger CONSTANT text[] := ARRAY(
        SELECT a.attname::text COLLATE "default"
        FROM pg_trigger t, unnest(t.tgattr::int2[]) WITH ORDINALITY AS input(attnum, i), pg_attribute a
        WHERE t.tgrelid = source.relation AND t.tgfoid = @extschema@._function('_keep_current')
          AND encode(btrim(t.tgargs, decode('00', 'hex')), 'escape') = link_id
          AND a.attrelid = t.tgrelid AND a.attnum = input.attnum
        ORDER BY input.i);
BEGIN
    IF by_trigger <> by_name AND by_trigger <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the trigger on %s reads %s, but the model reads %s',
                source.name, @extschema@._list(by_trigger), @extschema@._list(by_name)),
            HINT = 'Call release_column, then fill the column again with overwrite.';
    END IF;
END $$;
