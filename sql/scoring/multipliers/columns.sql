-- Multiplying in the view of an ungrouped model. Joins bring each number in a column of its own, which is several
-- times as fast to read as an element of an array.

-- Each feature takes up to five columns of one select list.
CREATE OR REPLACE FUNCTION madpca._most_in_columns() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 320;

-- Joins the model's one row. Only an equality lets the planner hash it, and so plan in parallel.
CREATE OR REPLACE FUNCTION madpca._join_one_sql(columns text[], numbers_sql text, truth_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format(' LEFT JOIN %s m ON (%s) = m.always', madpca._fenced(columns, numbers_sql || ' n'), truth_sql);

-- Joins the source's rows to the numbers n, and to these columns over them.
CREATE OR REPLACE FUNCTION madpca._first_join_sql(s madpca._scorer, columns text[]) RETURNS text
LANGUAGE sql STABLE
RETURN madpca._join_one_sql('{n.*}' || columns, madpca._numbers_sql(s),
    format('%1$s IS NULL OR %1$s IS NOT NULL', CASE WHEN (s).source.is_array THEN 'r.x' ELSE 'r.x1' END));

-- A center moved by so little that only one near zero changes. No value then deviates from it by so little that a
-- product would underflow.
CREATE OR REPLACE FUNCTION madpca._moved_center_sql() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '(coalesce(n.center[#], 0) - ''3.003e-146''::double precision * n.scale[#])';

-- The true center less the moved one.
CREATE OR REPLACE FUNCTION madpca._center_rest_sql() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '(coalesce(n.center[#], 0) - ' || madpca._moved_center_sql() || ' + coalesce(n.residual[#], 0))';

CREATE OR REPLACE FUNCTION madpca._column_deviations(s madpca._scorer) RETURNS madpca._level
LANGUAGE sql STABLE
RETURN CASE WHEN (s).width > madpca._most_in_columns() THEN madpca._array_deviations(s, madpca._first_join_sql(s, '{}'))
    ELSE madpca._standardized_level(s,
        madpca._first_join_sql(s, madpca._numbered(format(
            '%s AS center#, %s AS rest#, n.gap[#] AS gap#, n.scale[#] AS scale#',
            madpca._moved_center_sql(), madpca._center_rest_sql()), (s).width)),
        madpca._series_of(' - m.center# - m.rest#', (s).width), madpca._series_of('m.gap#', (s).width),
        madpca._series_of('m.scale#', (s).width)) END;

-- The level with the sums as its terms, and with as many joins to numbers_sql n as their weights need.
CREATE OR REPLACE FUNCTION madpca._with_sums(
    s madpca._scorer, level madpca._level, numbers_sql text, sums madpca._joined_sum[]) RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    per_join CONSTANT integer := 1500 / cardinality(sums[1].weights);  -- a select list has room for 1,664
    joined madpca._joined_sum[];
    terms text[] := '{}';
BEGIN
    s.as_arrays := true;
    FOR lowest IN 1 .. cardinality(sums) BY per_join LOOP
        joined := sums[lowest : lowest + per_join - 1];
        level.from_sql := level.from_sql || madpca._join_one_sql(
            '{n.always}' || ARRAY(SELECT unnest(weights) FROM unnest(joined)), numbers_sql, 'r.ok');
        level := madpca._with_terms(level, ARRAY(SELECT sum_sql FROM unnest(joined)));
        IF lowest + per_join <= cardinality(sums) THEN
            level := madpca._level_of(s, level, 'sums' || cardinality(level.passed), level.terms);
        END IF;
        terms := terms || (level.terms).items;
    END LOOP;
    RETURN madpca._with_terms(level, terms);
END $$;

-- One output: the sum of the terms, each times a weight that is a template over n.
CREATE OR REPLACE FUNCTION madpca._weighted_terms(terms madpca._series, weight_sql text, output integer)
RETURNS madpca._joined_sum
LANGUAGE sql STABLE
RETURN ROW(madpca._sum_sql(
    madpca._numbered(format('%s * m.w%s_#', (terms).template, output), cardinality((terms).items))),
    madpca._numbered(format('%s AS w%s_#', weight_sql, output), cardinality((terms).items)))::madpca._joined_sum;

CREATE OR REPLACE FUNCTION madpca._column_product(s madpca._scorer, level madpca._level, direction text)
RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._with_sums(s, level, madpca._numbers_sql(s), ARRAY(
    SELECT madpca._weighted_terms((level).terms, madpca._loading_sql(s, 'n', '#', i::text, direction), i)
    FROM generate_series(1, madpca._output_count(s, direction)) AS i));
