-- The SQL that projects rows. Tables, views, inverse and MADlib's functions are all written with it.

-- The expressions as an array: by a loop if they are many, and differ only in their own number.
CREATE OR REPLACE FUNCTION madpca._listed_sql(expressions text[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    count CONSTANT integer := cardinality(expressions);
    template CONSTANT text := replace(expressions[count], count::text, '#');
BEGIN
    IF count > madpca._most_listed() AND expressions = madpca._numbered(template, count) THEN
        RETURN format('ARRAY(SELECT %s FROM pg_catalog.generate_series(1, %s) AS j)',
            replace(template, '#', 'j'), count);
    END IF;
    RETURN format('ARRAY[%s]', madpca._commas(expressions));
END $$;

-- Computes the expressions once, in a new level of the query. One expression may be an array of them all.
CREATE OR REPLACE FUNCTION madpca._add_level(
    level madpca._level, name text, expressions text[], as_array boolean, count integer DEFAULT NULL)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    total CONSTANT integer := coalesce(count, cardinality(expressions));
    names CONSTANT text[] := CASE WHEN as_array THEN ARRAY[name] ELSE madpca._numbered(name || '#', total) END;
BEGIN
    IF as_array AND count IS NULL THEN
        expressions := ARRAY[madpca._listed_sql(expressions)];
    END IF;
    RETURN ROW(
        madpca._fenced(level.passed || madpca._each('%s AS %s', expressions, names), level.from_sql) || ' r',
        ARRAY(SELECT 'r.' || substring(item FROM '[a-z0-9_]+$') FROM unnest(level.passed) AS item)
            || madpca._each('r.%s', names),
        madpca._numbered('r.' || name || CASE WHEN as_array THEN '[#]' ELSE '#' END, total))::madpca._level;
END $$;

-- The array input times r.components. A tile of inputs is read once, for all the outputs.
CREATE OR REPLACE FUNCTION madpca._looped_product_sql(m madpca._model_sql, input text, backwards boolean)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    inputs CONSTANT integer := CASE WHEN backwards THEN m.k ELSE m.width END;
    tile CONSTANT integer := ceil(inputs / ceil(inputs / 256.0));
    entry CONSTANT text := format(CASE WHEN m.is_ragged THEN 'coalesce(%s, 0)' ELSE '%s' END,
        CASE WHEN backwards THEN 'r.components[t.j#][i]' ELSE 'r.components[i][t.j#]' END);
BEGIN
    RETURN format(
        'ARRAY(SELECT pg_catalog.sum(%s) FROM %s t, pg_catalog.generate_series(1, %s) AS i GROUP BY i ORDER BY i)',
        madpca._sum_sql(madpca._numbered('t.v# * ' || entry, tile)),
        madpca._fenced(
            madpca._numbered(
                format('coalesce(%s[start + #], 0) AS v#, least(start + #, %s) AS j#', input, inputs), tile),
            format('pg_catalog.generate_series(0, %s, %s) AS start', inputs - 1, tile)),
        CASE WHEN backwards THEN m.width ELSE m.k END);
END $$;

-- The level with its terms times the components, or with backwards, times their transpose.
CREATE OR REPLACE FUNCTION madpca._multiplied(
    m madpca._model_sql, level madpca._level, backwards boolean) RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outputs CONSTANT integer := CASE WHEN backwards THEN m.width ELSE m.k END;
    name CONSTANT text := CASE WHEN backwards THEN 'backward' ELSE 'forward' END;
    entry CONSTANT text := format(CASE WHEN m.is_ragged THEN 'coalesce(%s, 0)' ELSE '%s' END,
        CASE WHEN backwards THEN 'r.components[%4$s][#]' ELSE 'r.components[#][%4$s]' END);
    components CONSTANT float8[] := m.components;
BEGIN
    IF m.is_looped THEN
        RETURN madpca._add_level(level, name,
            ARRAY[madpca._looped_product_sql(m, split_part(level.terms[1], '[', 1), backwards)], true, outputs);
    ELSIF (m.single).components IS NOT NULL THEN
        RETURN madpca._single_multiplied(m, level, name, backwards);
    ELSIF m.numbers_sql IS NOT NULL THEN
        RETURN madpca._live_multiplied(m, level, name, backwards);
    ELSIF components IS NOT NULL THEN
        level.terms := ARRAY(
            SELECT madpca._sum_sql(madpca._each('%s * %s', level.terms, madpca._floats_sql(
                CASE WHEN backwards THEN components[:][i:i] ELSE components[i:i] END)))
            FROM generate_series(1, outputs) AS i);
    ELSE
        level.terms := madpca._numbered(
            madpca._sum_sql(madpca._each('%1$s * ' || entry, level.terms)), outputs);
    END IF;
    RETURN level;
END $$;

-- Whether a row of the source r has all its values. Where fills_sql holds, only infinity is at fault.
CREATE OR REPLACE FUNCTION madpca._complete_sql(source madpca._source, terms text[], fills_sql text)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format($sql$CASE WHEN %s THEN true
             WHEN %s OPERATOR(pg_catalog.&&) '{Infinity, -Infinity}' THEN madpca._refuse_infinite_row(%2$s, %s, %L)
             ELSE %s END$sql$,
        CASE WHEN source.is_array THEN $sql$'Infinity' > ALL (r.x) AND '-Infinity' < ALL (r.x)$sql$
             ELSE format($sql$pg_catalog.abs(%s) < 'Infinity'$sql$, madpca._sum_sql(terms)) END,
        CASE WHEN source.is_array THEN 'r.x::double precision[]'
            ELSE format('ARRAY[%s]', madpca._commas(terms)) END,
        madpca._literal(madpca._names(source.features)), source.is_array, coalesce(fills_sql, 'false'));
END $$;

-- The source's rows joined to their groups; the columns to pass on, with ok among them; and the input values.
-- A group uses the first count_sql values, and the others count as zero.
CREATE OR REPLACE FUNCTION madpca._input_sql(
    m madpca._model_sql, source madpca._source, carried text[], count_sql text, fills_sql text)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_joined CONSTANT boolean := m.join_sql <> '';
    -- With a NULL among them, finding an element takes a walk through the array.
    fetch_sql CONSTANT text := CASE WHEN m.is_looped
        THEN 'pg_catalog.array_replace(%s, NULL, ''NaN'') AS x' ELSE '%s AS x' END;
    columns CONSTANT text[] := madpca._each('%s AS c%4$s', carried)
        || ARRAY(SELECT format('%s AS k%s', key_sql, ordinality) FROM unnest(source.groups) WITH ORDINALITY)
        || CASE WHEN source.is_array THEN ARRAY[format(fetch_sql, madpca._fetched_sql(source.features[1]))]
                ELSE madpca._feature_columns(source, ARRAY(SELECT value_sql FROM unnest(source.features))) END;
    from_sql text;
    passed text[];
    terms text[];
BEGIN
    from_sql := CASE WHEN madpca._is_plain(source)
        THEN format('(SELECT %s FROM %s t)', madpca._commas(columns), source.from_sql)
        ELSE madpca._fenced(columns, source.from_sql || ' t') END || ' r' || m.join_sql;
    terms := madpca._terms(source);
    IF m.is_ragged THEN
        terms := madpca._each('CASE WHEN %4$s <= ' || count_sql || ' THEN %1$s ELSE 0 END', terms);
    END IF;
    passed := madpca._numbered('r.c#', cardinality(carried)) || madpca._each('m.%s', m.carried) || format(
        'CASE WHEN %s THEN false ELSE %s END AS ok',
        concat_ws(' OR ', CASE WHEN is_joined THEN 'm.k IS NULL' ELSE 'false' END, CASE WHEN source.is_array THEN
            madpca._checked_array_sql(source, 'r.x', CASE WHEN is_joined THEN count_sql
                ELSE source.width::text END)
            || ' IS NULL' END),
        madpca._complete_sql(source, terms, fills_sql))
        || madpca._slow_columns(m, madpca._row_array_sql(source) || '::double precision[]');
    RETURN ROW(from_sql, passed, terms)::madpca._level;
END $$;

-- carried are expressions over the source t, which come out as r.c1, r.c2, ...
-- Count on standardized only with_residuals.
CREATE OR REPLACE FUNCTION madpca._project_sql(
    model madpca._models, m madpca._model_sql, source madpca._source, carried text[],
    with_residuals boolean) RETURNS madpca._projection
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deviation CONSTANT text := CASE WHEN m.gaps IS NULL THEN '(%s%s)' ELSE 'coalesce(nullif(%s, ''NaN'')%s, %s)' END;
    level madpca._level;
    p madpca._projection;
BEGIN
    source.width := m.width;
    IF (m.single).components IS NOT NULL AND NOT with_residuals AND m.numbers_sql IS NOT NULL THEN
        RETURN madpca._single_live_project_sql(m, source, carried);
    ELSIF (m.single).components IS NOT NULL AND NOT with_residuals AND m.gaps IS NULL THEN
        RETURN madpca._single_project_sql(model, m, source, carried);
    END IF;
    level := madpca._input_sql(m, source, carried, 'm.width', m.fills_sql);
    level.terms := madpca._each(deviation, level.terms, m.centers, m.gaps);
    IF m.scales IS NOT NULL THEN
        level.terms := madpca._each('%s / %s', level.terms, m.scales);
    END IF;
    IF NOT madpca._has_one_join(m) THEN
        level := madpca._add_level(level, 'z',
            CASE WHEN m.has_no_tiny THEN level.terms ELSE madpca._each(madpca._flush_sql('%s'), level.terms) END,
            m.as_arrays);
    END IF;
    p.standardized := level.terms;
    level := madpca._multiplied(m, level, false);
    IF with_residuals THEN
        level := madpca._add_level(level, 's', level.terms, m.as_arrays);
    END IF;
    p.scores := level.terms;
    IF with_residuals THEN
        level := madpca._multiplied(m, level, true);
        level := madpca._add_level(level, 'e', madpca._each(
                CASE WHEN m.has_no_tiny THEN '%s - %s' ELSE madpca._flush_sql('%s - %s') END,
                p.standardized, level.terms), m.as_arrays);
        p.residuals := level.terms;
    END IF;
    p.from_sql := level.from_sql;
    RETURN p;
END $$;

-- The terms as one array, cut to the length that count_sql gives for the row's group.
CREATE OR REPLACE FUNCTION madpca._array_sql(m madpca._model_sql, terms text[], count_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format('CASE WHEN r.ok THEN %s END', madpca._slow_or_sql(m, 'slow_scores',
    format(CASE WHEN (m).is_cut THEN '(%s)[:%s]' ELSE '%s' END, madpca._listed_sql(terms), count_sql)));
