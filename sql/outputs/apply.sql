-- apply: scores beside the columns that are kept, in a new table or view.

-- The relation with the given feature columns and the model's groups, matched by name.
CREATE OR REPLACE FUNCTION madpca._source_for(
    model madpca._models, relation oid, caller_path text, features text[], is_array boolean)
RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := madpca._describe(relation, caller_path, madpca._read_options(
        jsonb_build_object('features', features, 'group_by', model.options -> 'group_by')));
BEGIN
    IF source.is_array <> is_array THEN
        RAISE datatype_mismatch USING MESSAGE = format('column "%s" of %s is %s, but the model needs %s',
            features[1], source.name, source.features[1].type, CASE WHEN is_array THEN 'an array' ELSE 'a number' END);
    END IF;
    RETURN madpca._keyed_as_model(source, model);
END $$;

-- The names of the columns to carry: those asked for, or else all but the inputs.
CREATE OR REPLACE FUNCTION madpca._kept_columns(source madpca._source, keep text[], outputs text[])
RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns CONSTANT madpca._column[] := madpca._columns(source.relation);
    inputs CONSTANT text[] := madpca._names(source.features);
    kept CONSTANT text[] := CASE WHEN keep IS NULL
        THEN ARRAY(SELECT name FROM unnest(columns) WHERE name <> ALL (inputs))
                                 ELSE madpca._names(madpca._pick(columns, keep, 'keep', source.name)) END;
BEGIN
    IF kept && outputs THEN
        RAISE duplicate_column USING HINT = 'List the columns to carry in keep, or rename that one in a view.',
            MESSAGE = format('column %s of %s has the name of an output column',
                madpca._list(ARRAY(SELECT unnest(kept) INTERSECT SELECT unnest(outputs))), source.name);
    END IF;
    RETURN kept;
END $$;

CREATE OR REPLACE FUNCTION madpca._choose_layout(asked text, source madpca._source, k integer, others integer)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A row holds about 1,017 float8 values, and a table 1,600 columns.
    fits_a_row CONSTANT boolean := k + others <= 1000;
BEGIN
    PERFORM madpca._check_option(asked IN ('columns', 'array', 'vector'), 'layout', asked,
        'columns, array or vector');
    IF asked = 'columns' AND (k > 1000 OR k + others > 1600) THEN
        RAISE too_many_columns USING MESSAGE = format('%s score columns and %s others do not fit in a row', k, others),
            HINT = 'Use the layout array, or a smaller n_components.';
    ELSIF asked = 'vector' AND madpca._extension_schema('vector') IS NULL THEN
        RAISE feature_not_supported USING MESSAGE = 'layout "vector" needs the extension pgvector',
            HINT = 'Run CREATE EXTENSION vector, or use the layout array.';
    END IF;
    RETURN coalesce(asked, CASE WHEN source.is_array THEN source.features[1].layout
                                WHEN fits_a_row THEN 'columns' ELSE 'array' END);
END $$;

-- The select list of the scores alone.
CREATE OR REPLACE FUNCTION madpca._score_columns(
    model madpca._models, m madpca._model_sql, scores text[], layout text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF m.divisors IS NOT NULL THEN
        scores := madpca._each('%s / %s', scores, m.divisors);
    END IF;
    RETURN CASE layout
        WHEN 'columns' THEN madpca._each(
            concat('CASE WHEN r.ok', CASE WHEN m.is_cut THEN ' AND %4$s <= r.k' END, ' THEN ',
                CASE WHEN m.is_folded THEN 'coalesce(r.slow_scores[%4$s], %1$s)' ELSE '%1$s' END, ' END AS pc%4$s'),
            scores)
        WHEN 'array' THEN ARRAY[madpca._array_sql(m, scores, 'r.k') || ' AS scores']
        ELSE ARRAY[format('(%s)::%s.vector%s AS scores', madpca._array_sql(m, scores, 'r.k'),
            madpca._extension_schema('vector'), '(' || m.vector_length || ')')] END;
END $$;

-- The query of an output, for the options of apply in given; and those options with the defaults settled.
-- fits_sql is a FROM item with the rows of fits. The query of a view reads the stored ones instead.
CREATE OR REPLACE FUNCTION madpca._scores_query(
    model madpca._models, fits madpca._fits[], fits_sql text, relation oid, caller_path text, given jsonb,
    is_view boolean DEFAULT false, OUT query text, OUT settled jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked CONSTANT madpca._apply_options := jsonb_populate_record(NULL::madpca._apply_options, given);
    source CONSTANT madpca._source := madpca._source_for(
        model, relation, caller_path, model.columns, model.is_array);
    limits_sql CONSTANT text := CASE WHEN asked.diagnostics
        THEN madpca._limits_sql(model, asked.n_components, asked.alpha, is_view) END;
    kept text[] := madpca._kept_columns(source, asked.keep, '{}');
    m CONSTANT madpca._model_sql := CASE WHEN is_view
        THEN madpca._live_model_sql(model, fits, source, asked.n_components, cardinality(kept), limits_sql)
        ELSE madpca._model_sql_for(model, fits, fits_sql, source, asked.n_components, cardinality(kept),
            array_remove(ARRAY[limits_sql || ' AS limits'], NULL)) END;
    layout CONSTANT text := madpca._choose_layout(asked.layout, source, m.k, cardinality(kept) + 3);
    -- The join with the groups may shuffle the rows. A client that wants the source's order asks for in_order.
    is_sorted CONSTANT boolean := given @> '{"in_order": true}' AND source.groups <> '{}';
    p CONSTANT madpca._projection := madpca._project_sql(model, m, source,
        madpca._each('t.%I', kept) || CASE WHEN is_sorted THEN ARRAY['pg_catalog.row_number() OVER ()'] END,
        asked.diagnostics IS TRUE);
    outputs text[] := madpca._score_columns(model, m, p.scores, layout);
BEGIN
    IF asked.diagnostics THEN
        outputs := outputs || madpca._diagnostic_columns(m, p, limits_sql, fits[1]);
    END IF;
    kept := madpca._kept_columns(source, kept,
        ARRAY(SELECT substring(o FROM '[a-z0-9_]+$') FROM unnest(outputs) AS o));
    query := format('SELECT %s FROM %s', madpca._commas(madpca._each('r.c%4$s AS %1$I', kept) || outputs),
        p.from_sql || CASE WHEN is_sorted THEN ' ORDER BY r.c' || cardinality(kept) + 1 ELSE '' END);
    settled := given || jsonb_build_object('keep', kept, 'layout', layout, 'k', m.k, 'width', m.width,
        'is_ragged', m.vector_length IS NULL, 'is_single', (m.single).model IS NOT NULL);
END $$;

CREATE OR REPLACE FUNCTION madpca._apply(
    name text, source text, output text, caller_path text, given jsonb, as_view boolean, replace boolean)
RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation oid;
    stored record;
    built record;
BEGIN
    relation := madpca._find_relation(source, caller_path);
    IF as_view THEN
        PERFORM madpca._lock_model(name);
        PERFORM madpca._write_view_output(name,
            madpca._claim_model_output(name, output, caller_path, relation, replace), relation, caller_path, given);
        RETURN NULL;
    END IF;
    stored := madpca._read_model(name);
    built := madpca._scores_query(stored.model, stored.fits, 'pg_catalog.unnest($1)', relation, caller_path,
        given);
    RETURN madpca._write_output(name, madpca._claim_model_output(name, output, caller_path, relation, replace),
        built.query, caller_path, stored.fits,
        CASE built.settled ->> 'layout' WHEN 'columns' THEN 'pc1' ELSE 'scores' END, relation);
@include short_errors@
END $$;

-- A query that gives apply's result, for a client to run.
CREATE OR REPLACE FUNCTION madpca._scores_select(name text, source text, caller_path text, given jsonb)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    stored CONSTANT record := madpca._read_model(name);
BEGIN
    RETURN (madpca._scores_query(
        stored.model, stored.fits, format('pg_catalog.unnest(%s)', madpca._literal(stored.fits)),
        madpca._find_relation(source, caller_path), caller_path, given)).query;
END $$;
