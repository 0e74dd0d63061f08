-- The first levels of a scoring query: the source's rows beside their numbers, and their standardized values.

-- Joins each row r to the numbers m of its group.
CREATE OR REPLACE FUNCTION madpca._group_join_sql(s madpca._scorer) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (s).has_constants THEN '' ELSE format(' LEFT JOIN %s m ON %s',
    madpca._with_keys_sql((s).source, madpca._numbers_sql(s), (s).fence),
    madpca._same_group_sql((s).source, 'r', 'm')) END;

-- What the first level passes on: the carried columns, the numbers that later levels read, and the flag ok.
CREATE OR REPLACE FUNCTION madpca._first_passed(s madpca._scorer, ok_sql text, row_sql text)
RETURNS madpca._expression[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    carried CONSTANT text[] := madpca._numbered('c#', cardinality(s.carried));
    numbers CONSTANT text[] := '{width, k, components, std_devs, divisors}'::text[] || CASE
        WHEN s.task IN ('diagnostics', 'ranking') THEN '{limits, group_number}'::text[]
        WHEN s.task IN ('residuals', 'inverse') THEN '{mean, scale}' END;
BEGIN
    RETURN madpca._named(carried || '{ok}', VARIADIC madpca._each('r.%s', carried) || ok_sql)
        || CASE WHEN NOT s.has_constants THEN madpca._named(numbers, VARIADIC madpca._each('m.%s', numbers)) END
        || CASE WHEN s.has_slow_rows THEN madpca._slow_columns(s, row_sql || '::double precision[]') END;
END $$;

-- Whether a row r has all its values, or the model fills them in. Infinity is an error.
CREATE OR REPLACE FUNCTION madpca._complete_sql(s madpca._scorer, terms text[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := s.source;
BEGIN
    RETURN format($sql$CASE WHEN %s THEN true
             WHEN %s OPERATOR(pg_catalog.&&) '{Infinity, -Infinity}' THEN madpca._refuse_infinite_row(%2$s, %s, %L)
             ELSE %s END$sql$,
        CASE WHEN source.is_array THEN $sql$'Infinity' > ALL (r.x) AND '-Infinity' < ALL (r.x)$sql$
             ELSE format($sql$pg_catalog.abs(%s) < 'Infinity'$sql$, madpca._sum_sql(terms)) END,
        CASE WHEN source.is_array THEN 'r.x::double precision[]' ELSE format('ARRAY[%s]', madpca._commas(terms)) END,
        madpca._literal(madpca._names(source.features)), source.is_array,
        CASE WHEN s.task = 'inverse' OR (s.steps).missing IS DISTINCT FROM 'mean' THEN 'false'
             WHEN s.has_constants THEN 'true' ELSE 'm.fills' END);
END $$;

-- The source's rows, joined as given. A group uses as many values as it needs, and the others count as zero.
CREATE OR REPLACE FUNCTION madpca._input_level(s madpca._scorer, join_sql text) RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := s.source;
    count_sql CONSTANT text := CASE WHEN s.has_constants THEN source.width::text
                                    WHEN s.task = 'inverse' THEN 'm.k' ELSE 'm.width' END;
    -- With a NULL among them, finding an element takes a walk through the array.
    fetch_sql CONSTANT text := CASE WHEN (s.multiplier).needs_arrays
        THEN 'pg_catalog.array_replace(%s, NULL, ''NaN'') AS x' ELSE '%s AS x' END;
    columns CONSTANT text[] := madpca._aliased(s.carried, 'c') || madpca._key_columns(source)
        || CASE WHEN source.is_array THEN ARRAY[format(fetch_sql, madpca._fetched_sql(source.features[1]))]
                ELSE madpca._aliased(ARRAY(SELECT value_sql FROM unnest(source.features)), 'x') END;
    value_sql CONSTANT text := CASE WHEN source.is_array THEN 'r.x[#]::double precision' ELSE 'r.x#' END;
    level madpca._level;
BEGIN
    level.from_sql := CASE WHEN madpca._is_plain(source)
        THEN format('(SELECT %s FROM %s t)', madpca._commas(columns), source.from_sql)
        ELSE madpca._fenced(columns, source.from_sql || ' t', s.fence) END || ' r' || join_sql;
    level.terms := madpca._series_of(CASE WHEN s.is_ragged
        THEN format('CASE WHEN # <= %s THEN %s ELSE 0 END', count_sql, value_sql) ELSE value_sql END, source.width);
    level.passed := madpca._first_passed(s, format('CASE WHEN %s THEN false ELSE %s END',
        concat_ws(' OR ', count_sql || ' IS NULL',
            CASE WHEN source.is_array THEN madpca._checked_array_sql(source, 'r.x', count_sql) || ' IS NULL' END),
        madpca._complete_sql(s, (level.terms).items)), madpca._row_array_sql(source));
    RETURN level;
END $$;

-- The level z, of the values less their centers and over their scales. Each center starts with its minus sign.
-- A missing value deviates by its gap.
CREATE OR REPLACE FUNCTION madpca._standardized_level(
    s madpca._scorer, join_sql text, centers madpca._series, gaps madpca._series, scales madpca._series)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    level CONSTANT madpca._level := madpca._input_level(s, join_sql);
    deviations CONSTANT madpca._series := madpca._combined(CASE (s.steps).missing
        WHEN 'mean' THEN 'coalesce(nullif(%s, ''NaN'')%s, %s, 0)' ELSE '(%s%s)' END, level.terms, centers, gaps);
BEGIN
    RETURN madpca._level_of(s, level, 'z', madpca._combined(
        madpca._flushed(s, CASE WHEN (s.steps).scale THEN '%s / %s' ELSE '%s' END), deviations, scales));
END $$;
