-- What the triggers of a filled column do, so that it is right or NULL in every row. No name is written into them:
-- the column comes from the link, and the inputs from an UPDATE OF list, so any of them can be renamed.

-- The link's inputs, among the columns of its table, as a source. The groups have the model's names for them.
CREATE OR REPLACE FUNCTION madpca._linked_source(
    model madpca._models, link madpca._link, columns madpca._column[]) RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := cardinality(model.columns);
    key_names CONSTANT text[] := (madpca._input_names(model))[width + 1:];
    inputs CONSTANT madpca._column[] := ARRAY(
        SELECT c FROM unnest(link.inputs) WITH ORDINALITY AS input(name, position)
        JOIN unnest(columns) AS c USING (name) ORDER BY input.position);
    source madpca._source;
BEGIN
    source.relation := link.relation;
    source.name := link.relation::text;
    source.features := madpca._as_features(inputs[:width], (  -- an input may have been renamed
        SELECT jsonb_object_agg(link.inputs[array_position(model.columns, k.key)], k.value)
        FROM jsonb_each(model.options -> 'kinds') AS k));
    source.groups := inputs[width + 1:];
    source.is_array := model.is_array;
    FOR i IN 1 .. cardinality(key_names) LOOP
        source.groups[i].name := key_names[i];
    END LOOP;
    RETURN madpca._keyed_as_model(source, model);
END $$;

-- As project, for the numbers that the features have made of a row.
CREATE OR REPLACE FUNCTION madpca._feature_scores(name text, x float8[], group_key jsonb) RETURNS float8[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT madpca._models := madpca._find_model(name);
    n CONSTANT madpca._numbers := madpca._find_numbers(name, stored.options, group_key);
BEGIN
    RETURN madpca._scores_of(n, madpca._standardize(stored, n, x));
END $$;

-- A query of the scores of the source's one row.
CREATE OR REPLACE FUNCTION madpca._row_scores_sql(name text, source madpca._source) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    features CONSTANT madpca._feature[] := source.features;
    scores_sql text := format('madpca._feature_scores(%L, %s, m.group_key)', name, CASE
        -- A model that fills in missing values does so for a missing array too.
        WHEN source.is_array THEN format(
            'coalesce(%s::float8[], array_fill(NULL::float8, ARRAY[cardinality(m.mean)]))', features[1].value_sql)
        ELSE format('ARRAY[%s]', madpca._commas(ARRAY(SELECT value_sql FROM unnest(features)))) END);
BEGIN
    IF features[1].layout = 'vector' AND madpca._function('_vector_scores') IS NOT NULL THEN
        scores_sql := format('CASE WHEN t.%1$I IS NULL THEN %3$s ELSE madpca._as_vector(
                coalesce(madpca._vector_scores(%4$L, t.%1$I::%2$s.vector, m.group_key), %3$s))::real[]::float8[] END',
            features[1].name, madpca._extension_schema('vector'), scores_sql, name);
    END IF;
    RETURN format('SELECT %s FROM %s t, LATERAL (SELECT %s) r, %s m WHERE %s', scores_sql, source.from_sql,
        madpca._commas(madpca._key_columns(source)),
        madpca._with_keys_sql(source,
            format('(SELECT group_key, mean FROM madpca._fits WHERE model = %L AND n_components > 0)', name)),
        madpca._same_group_sql(source, 'r', 'm'));
END $$;

-- The inputs in the row $1. Before a write, a generated column does not hold its value yet.
CREATE OR REPLACE FUNCTION madpca._new_inputs_sql(link madpca._link) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN format('(SELECT %s FROM (SELECT ($1).*) t)', (
        SELECT string_agg(CASE a.attgenerated WHEN '' THEN quote_ident(a.attname) ELSE format('(%s)::%s AS %I',
            (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum),
            format_type(a.atttypid, a.atttypmod), a.attname) END, ', ')
        FROM pg_attribute a WHERE a.attrelid = link.relation AND a.attname::text = ANY (link.inputs)));
END $$;

-- Whether stored scores differ from fresh ones only by rounding, as those of a batch and of a trigger may.
CREATE OR REPLACE FUNCTION madpca._scores_agree(stored float8[], fresh float8[], source_kind text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF stored = fresh THEN
        RETURN true;
    END IF;
    RETURN coalesce(array_dims(stored) = array_dims(fresh) AND (
        SELECT max(coalesce(abs(s - f), 'NaN'))
            <= madpca._times(max(abs(f)), CASE source_kind WHEN 'vector' THEN 1e-5 ELSE 1e-11 END::float8)
        FROM unnest(stored, fresh) AS u(s, f)), false);
END $$;

-- A query for the row $1 of the right scores as text, and of whether scores that the writer supplied agree with them.
CREATE OR REPLACE FUNCTION madpca._refresh_sql(table_oid oid, column_name text, digest text, is_supplied boolean)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link madpca._link := madpca._link_of(table_oid, column_name);
    stored_digest CONSTANT text := madpca._stored_digest(link.model);
    source madpca._source;
    columns madpca._column[];
    output madpca._column;
BEGIN
    IF stored_digest IS NULL THEN  -- a restore or a replica can bring the rows before their model
        RETURN 'SELECT NULL::text, true';
    END IF;
    link.digest := digest;  -- the catalog may be seen through an old snapshot, but the trigger's argument is current
    PERFORM madpca._check_digest(link, stored_digest);
    IF link.inputs IS NULL THEN  -- one was dropped
        RETURN 'SELECT NULL::text, false';
    END IF;
    columns := madpca._columns(table_oid);
    source := madpca._linked_source(madpca._find_model(link.model), link, columns);
    source.from_sql := madpca._new_inputs_sql(link);
    SELECT * INTO output FROM unnest(columns) WHERE name = column_name;
    RETURN format(CASE WHEN is_supplied
        THEN 'SELECT t.%3$I::text, madpca._scores_agree((SELECT %4$s FROM (SELECT ($1).%3$I) t), %4$s, %5$L)
              FROM (SELECT (%1$s)::%2$s AS %3$I OFFSET 0) t'
        ELSE 'SELECT (%s)::%s::text, false' END,
        madpca._row_scores_sql(link.model, source), output.type, column_name,
        CASE WHEN is_supplied THEN (madpca._as_feature(output)).value_sql END, source.features[1].layout);
END $$;

-- The arguments are the link's id; the mode, compute or clear; the model's digest; and the cause, which guards.sql
-- lists. A trigger of version 0.1.0 has only the id.
-- To clear scores, it must name nothing of madpca's, because the role that writes may have no access.
CREATE OR REPLACE FUNCTION madpca._keep_current() RETURNS trigger
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    computes CONSTANT boolean := coalesce(TG_ARGV[1] = 'compute' AND TG_ARGV[3] <> 'input_dropped', true);
    column_name name;
    has_scores boolean;
    is_supplied boolean;
    scores text;
    agree boolean := false;
BEGIN
    SELECT a.attname INTO column_name
    FROM pg_constraint c JOIN pg_attribute a ON a.attrelid = TG_RELID AND a.attnum = c.conkey[1]
    WHERE c.conrelid = TG_RELID AND c.contype = 'c' AND (c.conname = 'madpca_' || TG_ARGV[0]
        OR strpos(pg_get_expr(c.conbin, c.conrelid), quote_literal(TG_ARGV[0])) > 0) LIMIT 1;
    IF NOT FOUND THEN  -- the column was dropped
        RETURN NEW;
    END IF;
    EXECUTE format('SELECT ($1).%1$I IS NOT NULL, record_image_ne(ROW(($1).%1$I), ROW(($2).%1$I))', column_name)
    INTO has_scores, is_supplied USING NEW, OLD;
    is_supplied := has_scores AND (is_supplied OR TG_WHEN = 'AFTER');
    IF NOT (CASE
        WHEN TG_WHEN = 'AFTER' OR TG_ARGV[3] = 'scores_changed' THEN is_supplied
        WHEN TG_OP = 'UPDATE' AND TG_ARGV[3] = 'inputs_set' THEN computes AND NOT has_scores
        ELSE computes OR has_scores END)
    THEN
        RETURN NEW;
    END IF;

    IF computes OR is_supplied THEN
        BEGIN
            PERFORM @await_upgrade@;
            EXECUTE madpca._refresh_sql(TG_RELID, column_name, TG_ARGV[2], is_supplied) INTO scores, agree USING NEW;
        EXCEPTION
            WHEN insufficient_privilege THEN
                IF computes THEN
                    RAISE insufficient_privilege USING DETAIL = SQLERRM, MESSAGE = format(
                        'role "%s" cannot read the madpca model that computes column "%s" of %s',
                            current_user, column_name, TG_RELID::regclass),
                        HINT = 'Give the role access with grant_access.';
                END IF;
            WHEN data_exception THEN
                IF computes THEN
                    RAISE;
                END IF;
        END;
    END IF;
    IF is_supplied AND agree THEN
        RETURN NEW;
    ELSIF TG_WHEN = 'AFTER' THEN
        RAISE triggered_data_change_violation USING MESSAGE = format(
            'column "%s" of %s would hold wrong scores, because a trigger changed the row after madpca''s had run',
                column_name, TG_RELID::regclass),
            HINT = 'Triggers fire in the order of their names. Give that one a name that starts with a to z.';
    END IF;
    RETURN jsonb_populate_record(NEW, jsonb_build_object(column_name, scores));
END $$;

-- Whether a BEFORE trigger of the user's fires after ours. Names that start with a letter beyond ASCII do.
CREATE OR REPLACE FUNCTION madpca._has_later_trigger(table_oid oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before_row CONSTANT integer := 3;
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = table_oid AND tgname > '~madpca_' AND NOT starts_with(tgname, '~madpca_')
            AND tgtype::integer & before_row = before_row);
END $$;

-- Whether the link's trigger with the list of inputs is gone, as it is once one of them has been dropped.
CREATE OR REPLACE FUNCTION madpca._has_lost_input(table_oid regclass, link_id text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- An old snapshot shows no trigger of a new link. Then the others still fire, and nothing is lost.
    RETURN (SELECT bool_and(cardinality(tgattr::int2[]) = 0) FROM pg_trigger
            WHERE tgrelid = table_oid AND position(link_id::bytea IN tgargs) = 1);
END $$;
