-- apply: scores beside the columns that are kept, in a new table or view.

-- The relation with the given feature columns and the model's groups, matched by name.
CREATE OR REPLACE FUNCTION @extschema@._source_for(
    model @extschema@._models, relation oid, caller_path text, features text[], is_array boolean)
RETURNS @extschema@._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT @extschema@._source := @extschema@._describe(relation, caller_path, @extschema@._read_options(
        jsonb_build_object('features', features, 'group_by', model.options -> 'group_by')));
BEGIN
    IF source.is_array <> is_array THEN
        RAISE datatype_mismatch USING MESSAGE = format('column "%s" of %s is %s, but the model needs %s',
            features[1], source.name, source.features[1].type, CASE WHEN is_array THEN 'an array' ELSE 'a number' END);
    END IF;
    RETURN @extschema@._keyed_as_model(source, model);
END $$;

-- The names of the columns to carry: those asked for, or else all but the inputs.
CREATE OR REPLACE FUNCTION @extschema@._kept_columns(source @extschema@._source, keep text[], outputs text[])
RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns CONSTANT @extschema@._column[] := @extschema@._columns(source.relation);
    inputs CONSTANT text[] := @extschema@._names(source.features);
    kept CONSTANT text[] := CASE WHEN keep IS NULL
        THEN ARRAY(SELECT name FROM unnest(columns) WHERE name <> ALL (inputs))
                                 ELSE @extschema@._names(@extschema@._pick(columns, keep, 'keep', source.name)) END;
BEGIN
    IF kept && outputs THEN
        RAISE duplicate_column USING HINT = 'List the columns to carry in keep, or rename that one in a view.',
            MESSAGE = format('column %s of %s has the name of an output column',
                @extschema@._list(ARRAY(SELECT unnest(kept) INTERSECT SELECT unnest(outputs))), source.name);
    END IF;
    RETURN kept;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._choose_layout(asked text, source @extschema@._source, k integer, others integer)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A row holds about 1,017 float8 values, and a table 1,600 columns.
    fits_a_row CONSTANT boolean := k + others <= 1000;
BEGIN
    PERFORM @extschema@._check_option(asked IN ('columns', 'array', 'vector'), 'layout', asked,
        'columns, array or vector');
    IF asked = 'columns' AND (k > 1000 OR k + others > 1600) THEN
        RAISE too_many_columns USING MESSAGE = format('%s score columns and %s others do not fit in a row', k, others),
            HINT = 'Use the layout array, or a smaller n_components.';
    ELSIF asked = 'vector' AND @extschema@._extension_schema('vector') IS NULL THEN
        RAISE feature_not_supported USING MESSAGE = 'layout "vector" needs the extension pgvector',
            HINT = 'Run CREATE EXTENSION vector, or use the layout array.';
    END IF;
    RETURN coalesce(asked, CASE WHEN source.is_array THEN source.features[1].kind
                                WHEN fits_a_row THEN 'columns' ELSE 'array' END);
END $$;

-- The select list of the scores alone.
CREATE OR REPLACE FUNCTION @extschema@._score_columns(
    model @extschema@._models, m @extschema@._model_sql, scores text[], layout text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF m.divisors IS NOT NULL THEN
        scores := @extschema@._each('%s / %s', scores, m.divisors);
    END IF;
    RETURN CASE layout
        WHEN 'columns' THEN @extschema@._each(
            concat('CASE WHEN r.ok', CASE WHEN m.is_cut THEN ' AND %4$s <= r.k' END, ' THEN ',
                CASE WHEN m.is_folded THEN 'coalesce(r.slow_scores[%4$s], %1$s)' ELSE '%1$s' END, ' END AS pc%4$s'),
            scores)
        WHEN 'array' THEN ARRAY[@extschema@._array_sql(m, scores, 'r.k') || ' AS scores']
        ELSE ARRAY[format('(%s)::%s.vector%s AS scores', @extschema@._array_sql(m, scores, 'r.k'),
            @extschema@._extension_schema('vector'), '(' || m.vector_length || ')')] END;
END $$;

-- The query of an output, for the options of apply in given; and those options with the defaults settled.
-- fits_sql is a FROM item with the rows of fits. The query of a view reads the stored ones instead.
CREATE OR REPLACE FUNCTION @extschema@._scores_query(
    model @extschema@._models, fits @extschema@._fits[], fits_sql text, relation oid, caller_path text, given jsonb,
    is_view boolean DEFAULT false, OUT query text, OUT settled jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked CONSTANT @extschema@._apply_options := jsonb_populate_record(NULL::@extschema@._apply_options, given);
    source CONSTANT @extschema@._source := @extschema@._source_for(
        model, relation, caller_path, model.columns, model.is_array);
    limits_sql CONSTANT text := CASE WHEN asked.diagnostics
        THEN @extschema@._limits_sql(model, asked.n_components, asked.alpha, is_view) END;
    kept text[] := @extschema@._kept_columns(source, asked.keep, '{}');
    m CONSTANT @extschema@._model_sql := CASE WHEN is_view
        THEN @extschema@._live_model_sql(model, fits, source, asked.n_components, cardinality(kept), limits_sql)
        ELSE @extschema@._model_sql_for(model, fits, fits_sql, source, asked.n_components, cardinality(kept),
            array_remove(ARRAY[limits_sql || ' AS limits'], NULL)) END;
    layout CONSTANT text := @extschema@._choose_layout(asked.layout, source, m.k, cardinality(kept) + 3);
    -- The join with the groups may shuffle the rows. A client that wants the source's order asks for in_order.
    is_sorted CONSTANT boolean := given @> '{"in_order": true}' AND source.groups <> '{}';
    p CONSTANT @extschema@._projection := @extschema@._project_sql(model, m, source,
        @extschema@._each('t.%I', kept) || CASE WHEN is_sorted THEN ARRAY['pg_catalog.row_number() OVER ()'] END,
        asked.diagnostics IS TRUE);
    outputs text[] := @extschema@._score_columns(model, m, p.scores, layout);
BEGIN
    IF asked.diagnostics THEN
        outputs := outputs || @extschema@._diagnostic_columns(m, p, limits_sql, fits[1]);
    END IF;
    kept := @extschema@._kept_columns(source, kept,
        ARRAY(SELECT substring(o FROM '[a-z0-9_]+$') FROM unnest(outputs) AS o));
    query := format('SELECT %s FROM %s', @extschema@._commas(@extschema@._each('r.c%4$s AS %1$I', kept) || outputs),
        p.from_sql || CASE WHEN is_sorted THEN ' ORDER BY r.c' || cardinality(kept) + 1 ELSE '' END);
    settled := given || jsonb_build_object('keep', kept, 'layout', layout, 'k', m.k, 'width', m.width,
        'is_ragged', m.vector_length IS NULL, 'is_single', (m.single).model IS NOT NULL);
END $$;

CREATE OR REPLACE FUNCTION @extschema@._apply(
    name text, source text, output text, caller_path text, given jsonb, as_view boolean, replace boolean)
RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation oid;
    stored record;
    built record;
BEGIN
    relation := @extschema@._find_relation(source, caller_path);
    IF as_view THEN
        PERFORM @extschema@._lock_model(name);
        PERFORM @extschema@._write_view_output(name,
            @extschema@._claim_model_output(name, output, caller_path, relation, replace), relation, caller_path, given);
        RETURN NULL;
    END IF;
    stored := @extschema@._read_model(name);
    built := @extschema@._scores_query(stored.model, stored.fits, 'pg_catalog.unnest($1)', relation, caller_path,
        given);
    RETURN @extschema@._write_output(name, @extschema@._claim_model_output(name, output, caller_path, relation, replace),
        built.query, caller_path, stored.fits,
        CASE built.settled ->> 'layout' WHEN 'columns' THEN 'pc1' ELSE 'scores' END, relation);
@include short_errors@
END $$;

-- Not in PL/pgSQL, where its argument diagnostics would hide the keyword.
CREATE OR REPLACE FUNCTION @extschema@.apply(
    model text, source text, output text, keep text[] DEFAULT NULL, n_components integer DEFAULT NULL,
    layout text DEFAULT NULL, diagnostics boolean DEFAULT false, alpha float8 DEFAULT 0.01,
    as_view boolean DEFAULT false, replace boolean DEFAULT false) RETURNS bigint
LANGUAGE sql VOLATILE SET extra_float_digits = 3 AS $$
    SELECT @extschema@._apply(model, source, output, @extschema@._caller_path(), pg_catalog.jsonb_build_object(
        'keep', keep, 'n_components', n_components, 'layout', layout, 'diagnostics', diagnostics, 'alpha', alpha),
        as_view, replace)
$$;
COMMENT ON FUNCTION @extschema@.apply IS
    'Writes the scores of every row of a table or view to a new table, and returns their number; or makes a view.';

-- A query that gives apply's result, for a client to run.
CREATE OR REPLACE FUNCTION @extschema@._scores_select(name text, source text, caller_path text, given jsonb)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    stored CONSTANT record := @extschema@._read_model(name);
BEGIN
    RETURN (@extschema@._scores_query(
        stored.model, stored.fits, format('pg_catalog.unnest(%s)', @extschema@._literal(stored.fits)),
        @extschema@._find_relation(source, caller_path), caller_path, given)).query;
END $$;
