-- inverse: from scores back to the model's columns, in their original units.

-- The column scores, or else as many of pc1, pc2, ... as there are, up to k.
CREATE OR REPLACE FUNCTION madpca._scores_source(
    model madpca._models, relation oid, caller_path text, k integer)
RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present CONSTANT text[] := madpca._names(madpca._columns(relation));
    count CONSTANT integer := (SELECT coalesce(max(c), 0) FROM generate_series(1, k) AS c WHERE 'pc'
        || c = ANY (present));
    source madpca._source;
BEGIN
    IF count = 0 AND 'scores' <> ALL (present) THEN
        RAISE undefined_column USING HINT = 'Give inverse the output of apply.',
            MESSAGE = format('%s has neither a column "pc1" nor a column "scores"', relation::regclass);
    END IF;
    source := madpca._source_for(model, relation, caller_path,
        CASE WHEN count = 0 THEN '{scores}' ELSE madpca._numbered('pc#', count) END, count = 0);
    source.width := least((coalesce(madpca._foreign_widths(source), madpca._widths(source)))[1], k);
    RETURN source;
END $$;

-- Values of real columns go back to real. Integers are rounded to their own type only where the row would not fit
-- otherwise, since a reconstruction lies between them.
CREATE OR REPLACE FUNCTION madpca._in_own_types(model madpca._models, expressions text[], others integer)
RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_doubles CONSTANT integer := 1000;  -- in a row of 8 kB
    is_crowded CONSTANT boolean := cardinality(expressions) + others > most_doubles;
BEGIN
    RETURN ARRAY(
        SELECT format(CASE
            WHEN type = 'real' OR is_crowded AND type IS NULL THEN 'madpca._single(%s)'
            WHEN NOT is_crowded OR type = 'double precision' THEN '%s'
            WHEN type = 'smallint' THEN 'greatest(-32768, least(32767, %s))::smallint'
            WHEN type = 'integer' THEN 'greatest(-2147483648, least(2147483647, %s))::integer'
            WHEN type = 'boolean' THEN '%s > ' || quote_literal(0.5)
            WHEN type ~ '^numeric[(][0-9]+,[0-9]+[)]$'
                THEN 'pg_catalog.round((%s)::numeric, ' || substring(type FROM '([0-9]+)[)]') || ')'
            WHEN type = 'bigint' THEN '%s'
            ELSE 'madpca._single(%s)' END, expression)
        FROM unnest(expressions, model.column_types) AS u(expression, type));
END $$;

CREATE OR REPLACE FUNCTION madpca._inverse(
    name text, scores_name text, output text, caller_path text, keep text[], replace boolean) RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT record := madpca._read_model(name);
    model CONSTANT madpca._models := stored.model;
    source CONSTANT madpca._source := madpca._scores_source(model,
        madpca._find_relation(scores_name, caller_path), caller_path,
        (SELECT max(n_components) FROM unnest(stored.fits)));
    kept CONSTANT text[] := madpca._kept_columns(source, keep, model.columns);
    m madpca._model_sql := madpca._model_sql_for(
        model, stored.fits, 'pg_catalog.unnest($1)', source, source.width, cardinality(kept));
    level madpca._level;
    outputs text[];
    mark CONSTANT jsonb := madpca._mark_of(source.relation);
BEGIN
    IF mark ->> 'basis' <> madpca._basis_of(name, stored.fits) THEN
        RAISE invalid_parameter_value USING HINT = 'Apply the model again. To invert these scores anyway, use a view of them.',
            MESSAGE = format('%s holds scores of %s', source.name, CASE WHEN mark ->> 'model' = name
                THEN format('model "%s" as it was before it changed', name)
                ELSE format('model "%s", not of "%s"', mark ->> 'model', name) END);
    END IF;
    IF m.join_sql <> '' THEN
        m.carried := m.carried || '{mean, scale}'::text[];
    END IF;
    level := madpca._input_sql(m, source, madpca._each('t.%I', kept), 'm.k', NULL);
    level := madpca._add_level(level, 's', madpca._each(
            madpca._flush_sql(CASE WHEN (model.options -> 'whiten')::boolean THEN '%s * coalesce(%s, 0)'
                ELSE '%s' END),
            level.terms, ARRAY(SELECT replace(s, 'r.', 'm.') FROM unnest(m.std_devs) AS s)),
        m.as_arrays);
    level := madpca._multiplied(m, level, true);
    outputs := ARRAY(
        SELECT concat(value, ' * ' || replace(scale, 'm.', 'r.'),
                      CASE WHEN (model.options -> 'center')::boolean THEN ' + ' || replace(mean, 'm.', 'r.') END)
        FROM unnest(level.terms, m.scales, m.means) AS u(value, scale, mean));
    outputs := CASE WHEN model.is_array
        THEN ARRAY[format('%s AS %I', madpca._array_sql(m, outputs, 'r.width'), model.columns[1])]
        ELSE madpca._each('CASE WHEN r.ok THEN %s END AS %I',
            madpca._in_own_types(model, outputs, cardinality(kept)), model.columns) END;
    RETURN madpca._write_output(name,
        madpca._claim_model_output(name, output, caller_path, source.relation, replace, model.columns),
        format('SELECT %s FROM %s', madpca._commas(madpca._each('r.c%4$s AS %1$I', kept) || outputs),
            level.from_sql),
        caller_path, stored.fits, model.columns[1], source.relation);
END $$;
