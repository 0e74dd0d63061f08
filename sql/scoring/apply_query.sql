-- The query that apply writes, or that a client runs: scores beside the columns that are kept.

-- The relation with the model's features and groups, matched by name.
CREATE OR REPLACE FUNCTION madpca._source_for(model madpca._models, relation oid, caller_path text)
RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := madpca._describe(relation, caller_path, madpca._read_options(jsonb_build_object(
        'features', model.columns, 'group_by', model.options -> 'group_by', 'kinds', model.options -> 'kinds')));
BEGIN
    IF source.is_array <> model.is_array THEN
        RAISE datatype_mismatch USING MESSAGE = format('column "%s" of %s is %s, but the model needs %s',
            model.columns[1], source.name, source.features[1].type,
            CASE WHEN model.is_array THEN 'an array' ELSE 'a number' END);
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

-- The query for the options of apply in given; those options with the defaults settled; and its first column of scores.
CREATE OR REPLACE FUNCTION madpca._scores_query(
    model madpca._models, fits madpca._fits[], relation oid, caller_path text, given jsonb,
    fits_sql text DEFAULT 'pg_catalog.unnest($1)', is_view boolean DEFAULT false, fence text DEFAULT 'offset',
    OUT query text, OUT settled jsonb, OUT first_score text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked CONSTANT madpca._apply_options := jsonb_populate_record(NULL::madpca._apply_options, given);
    source CONSTANT madpca._source := madpca._source_for(model, relation, caller_path);
    kept text[] := madpca._kept_columns(source, asked.keep, '{}');
    -- The join with the groups may shuffle the rows. A client that wants the source's order asks for in_order.
    is_sorted CONSTANT boolean := asked.in_order AND source.groups <> '{}';
    s CONSTANT madpca._scorer := madpca._scorer_for(
        model, fits, source, CASE WHEN asked.diagnostics THEN 'diagnostics' ELSE 'scores' END,
        madpca._each('t.%I', kept) || CASE WHEN is_sorted THEN ARRAY['pg_catalog.row_number() OVER ()'] END,
        asked.n_components, asked.alpha, fits_sql, is_view, fence);
    layout CONSTANT text := madpca._choose_layout(asked.layout, source, s.k, cardinality(kept) + 3);
    results CONSTANT madpca._results := madpca._scored(s, layout);
BEGIN
    kept := madpca._kept_columns(source, kept, ARRAY(SELECT name FROM unnest(results.columns)));
    query := concat(madpca._results_sql(results, kept),
        CASE WHEN is_sorted THEN ' ORDER BY r.c' || cardinality(s.carried) END);
    settled := given || jsonb_build_object('keep', kept, 'layout', layout, 'k', s.k, 'width', s.width,
        'is_ragged', s.sizes_differ, 'is_single', (s.multiplier).is_single);
    first_score := results.columns[1].name;
END $$;

-- A query of apply's result, for a client to run. One that scores the rows itself gives the features that it wants,
-- and gets those as float8 in place of the scores.
CREATE OR REPLACE FUNCTION madpca._scores_select(name text, source_name text, caller_path text, given jsonb)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    asked CONSTANT madpca._apply_options := jsonb_populate_record(NULL::madpca._apply_options, given);
    stored CONSTANT record := madpca._read_model(name);
    model madpca._models := stored.model;
    relation CONSTANT oid := madpca._find_relation(source_name, caller_path);
    source madpca._source;
BEGIN
    IF NOT given ? 'features' THEN
        RETURN (madpca._scores_query(model, stored.fits, relation, caller_path, given,
            format('pg_catalog.unnest(%s)', madpca._literal(stored.fits)))).query;
    END IF;
    model.columns := asked.features;
    model.is_array := false;
    source := madpca._source_for(model, relation, caller_path);
    RETURN format('SELECT %s FROM %s t',
        madpca._commas(madpca._each('t.%I', asked.keep) || ARRAY(SELECT value_sql FROM unnest(source.features))),
        source.from_sql);
END $$;
