-- The query of a view, which reads the model each time that it runs. It is written for the model's columns and size,
-- and for any options.

-- What a view's query takes for granted about its model.
CREATE OR REPLACE FUNCTION madpca._inputs_of(columns text[], is_array boolean, options jsonb) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN jsonb_build_object('columns', columns, 'is_array', is_array, 'group_by', options -> 'group_by');

CREATE OR REPLACE FUNCTION madpca._refuse_view(name text, is_dropped boolean) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_dropped THEN
        RAISE undefined_object USING MESSAGE = format('model "%s", which this view reads, does not exist', name);
    END IF;
    RAISE object_not_in_prerequisite_state USING HINT = 'The view''s owner can apply it again, with replace.',
        MESSAGE = format('model "%s" has other features, groups or precision than this view was made for', name);
END $$;

-- The stored fits, as _numbers_sql takes them. Reading them fails if the model no longer suits the query.
CREATE OR REPLACE FUNCTION madpca._live_fits_sql(model madpca._models, m madpca._model_sql, source madpca._source)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format($sql$(
        SELECT f.group_key, f.n, f.rows_used, f.mean, f.mean_residual, f.scale, f.n_components, f.eigenvalues,
            f.total_variance, f.components,
            (s.options -> 'center')::boolean AS is_centered, (s.options -> 'ddof')::integer AS ddof,
            (s.options -> 'whiten')::boolean AS is_whitened, s.options @> '{"missing": "mean"}' AS fills
        FROM (SELECT 1 AS one) AS one
        LEFT JOIN (madpca._models s JOIN madpca._fits f ON f.model = s.model) ON s.model = %1$L AND f.n_components > 0
        %2$s
        WHERE CASE WHEN madpca._inputs_of(s.columns, s.is_array, s.options) = %3$L AND coalesce(s.key_types, %4$L) = %4$L
                AND cardinality(f.mean) %5$s %6$s %7$s THEN true
            ELSE madpca._refuse_view(%1$L, s.model IS NULL) END)$sql$,
        model.model,
        CASE WHEN (m.single).model IS NOT NULL THEN 'LEFT JOIN madpca._weights w
            ON w.model = f.model AND w.group_number = f.group_number AND w.component = 1' END,
        madpca._inputs_of(model.columns, model.is_array, model.options),
        coalesce(model.key_types, madpca._key_types(source.groups), '{}'),
        CASE WHEN m.is_ragged THEN '<=' ELSE '=' END, m.width,
        CASE WHEN (m.single).model IS NOT NULL THEN 'AND w.model IS NOT NULL' END);
END $$;

-- Joins the one row of an ungrouped model. Only an equality lets the planner hash it, and so plan in parallel.
CREATE OR REPLACE FUNCTION madpca._join_one_sql(columns text[], numbers_sql text, truth_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format(' LEFT JOIN %s m ON (%s) = m.always', madpca._fenced(columns, numbers_sql || ' n'), truth_sql);

-- Each feature takes up to five columns of one select list.
CREATE OR REPLACE FUNCTION madpca._most_in_columns() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 320;

-- A center moved by so little that only one near zero changes. No value then deviates from it by so little that a
-- product would underflow.
CREATE OR REPLACE FUNCTION madpca._moved_center_sql() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '(coalesce(n.center[#], 0) - ''3.003e-146''::double precision * n.scale[#])';

-- The true center less the moved one.
CREATE OR REPLACE FUNCTION madpca._center_rest_sql() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '(coalesce(n.center[#], 0) - ' || madpca._moved_center_sql() || ' + coalesce(n.residual[#], 0))';

-- The weights of one term, and its formula over the terms before it, as _joined_products takes them.
CREATE OR REPLACE FUNCTION madpca._live_product(
    is_folded boolean, terms text[], backwards boolean, OUT weights text[], OUT formula text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    weights := madpca._numbered(CASE WHEN backwards THEN 'n.components[#][%1$s]'
        WHEN is_folded THEN '(n.components[%1$s][#] / n.scale[#] / coalesce(n.divisors[%1$s], 1))'
        ELSE 'n.components[%1$s][#]' END, cardinality(terms));
    formula := madpca._sum_sql(madpca._each('%s * m.w%%1$s_%4$s', terms));
    IF is_folded THEN
        weights := weights || madpca._sum_sql(
            madpca._each('%s * %s', madpca._numbered(madpca._center_rest_sql(), cardinality(terms)), weights));
        formula := format('(%s - m.w%%1$s_%s)', formula, cardinality(weights));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION madpca._weight_columns(weights text[], numbers integer[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN madpca._each(madpca._commas(madpca._each('%s AS w%%1$s_%4$s', weights)), numbers::text[]);

-- With so few weights, subtracting the centers again for each score costs less than a second join.
CREATE OR REPLACE FUNCTION madpca._has_one_join(m madpca._model_sql) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (m).is_folded AND ((m).k - 1) * (m).width <= 48;

-- Reads each center from a column of its own, which is several times as fast as from an array.
CREATE OR REPLACE FUNCTION madpca._with_columns(m madpca._model_sql, source madpca._source)
RETURNS madpca._model_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first_sql CONSTANT text := CASE WHEN source.is_array THEN 'r.x' ELSE 'r.x1' END;
    columns text[] := '{n.*}';
BEGIN
    IF (m.single).model IS NOT NULL THEN
        columns := columns || ARRAY[
            'madpca._as_vector(coalesce(n.center, array_fill(0, ARRAY[n.width]))) AS center_vector',
            'madpca._as_vector(n.gap) AS gap_vector'];
    END IF;
    IF m.width <= madpca._most_in_columns() THEN
        columns := columns || madpca._numbered(format(
            '%s AS center#, %s AS rest#, coalesce(n.gap[#], 0) AS gap#, n.scale[#] AS scale#',
            madpca._moved_center_sql(), madpca._center_rest_sql()), m.width);
    END IF;
    IF m.width <= madpca._most_in_columns() AND NOT m.is_folded THEN
        m.centers := madpca._numbered(' - m.center# - m.rest#', m.width);
        m.gaps := madpca._numbered('m.gap#', m.width);
        m.scales := madpca._numbered('m.scale#', m.width);
    ELSIF madpca._has_one_join(m) THEN
        columns := columns || madpca._weight_columns(
            (madpca._live_product(true, m.centers, false)).weights, ARRAY(SELECT generate_series(1, m.k)));
    END IF;
    m.join_sql := madpca._join_one_sql(columns, m.numbers_sql, format('%1$s IS NULL OR %1$s IS NOT NULL', first_sql));
    RETURN m;
END $$;

-- Scores alone need no standardized row. The weights take the scales and the whitening, and one offset takes the
-- rest of the centers. A row with a gap goes the slow way, should the model come to fill gaps.
CREATE OR REPLACE FUNCTION madpca._folded(m madpca._model_sql) RETURNS madpca._model_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    m.is_folded := true;
    m.centers := madpca._numbered(' - m.center#', m.width);
    m.gaps := NULL;
    m.scales := NULL;
    m.divisors := NULL;
    m.has_no_tiny := true;
    RETURN m;
END $$;

CREATE OR REPLACE FUNCTION madpca._live_model_sql(
    model madpca._models, fits madpca._fits[], source madpca._source, n_components integer, carried_count integer,
    limits_sql text) RETURNS madpca._model_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    every_step CONSTANT madpca._options := madpca._read_options('{"scale": true, "whiten": true, "missing": "mean"}');
    extras CONSTANT text[] := array_remove(ARRAY[limits_sql || ' AS limits'], NULL);
    m madpca._model_sql := madpca._sized_model_sql(fits, n_components, carried_count + 10,
        madpca._is_single(model, fits[1], source) AND madpca._has_weights(model.model));
    fits_sql text;
BEGIN
    m.may_grow := n_components IS NULL;
    m.is_cut := true;
    m.is_ragged := source.is_array AND source.groups <> '{}';
    fits_sql := madpca._live_fits_sql(model, m, source);
    m := madpca._with_join(m, every_step, source, fits_sql, extras);
    IF source.groups <> '{}' OR m.is_looped OR m.width > 1500 AND (m.single).model IS NULL THEN
        RETURN m;
    END IF;
    m.numbers_sql := madpca._numbers_sql(m, fits_sql, extras);
    IF limits_sql IS NULL AND (m.single).model IS NULL AND NOT model.options @> '{"missing": "mean"}'
        AND m.width <= madpca._most_in_columns() AND m.k * m.width <= 3000
    THEN
        m := madpca._folded(m);
    END IF;
    RETURN madpca._with_columns(m, source);
END $$;

-- The level with count new terms. Each is the formula over its weights, which are expressions over numbers_sql n.
-- Both have %1$s for the term's number, and the formula reads the weights as m.w%1$s_1, m.w%1$s_2, ...
CREATE OR REPLACE FUNCTION madpca._joined_products(
    level madpca._level, name text, numbers_sql text, weights text[], formula text, count integer)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    per_join CONSTANT integer := 1500 / cardinality(weights);  -- a select list has room for 1,664
    numbers integer[];
    terms text[] := '{}';
BEGIN
    FOR lowest IN 1 .. count BY per_join LOOP
        numbers := ARRAY(SELECT generate_series(lowest, least(lowest + per_join - 1, count)));
        level.from_sql := level.from_sql || madpca._join_one_sql(
            'n.always'::text || madpca._weight_columns(weights, numbers), numbers_sql, 'r.ok');
        level.terms := madpca._each(formula, numbers::text[]);
        IF lowest + per_join <= count THEN
            level := madpca._add_level(level, name || lowest, level.terms, true);
        END IF;
        terms := terms || level.terms;
    END LOOP;
    level.terms := terms;
    RETURN level;
END $$;

-- As _multiplied, for an ungrouped model that is read when the query runs.
CREATE OR REPLACE FUNCTION madpca._live_multiplied(
    m madpca._model_sql, level madpca._level, name text, backwards boolean) RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    product CONSTANT record := madpca._live_product(m.is_folded, level.terms, backwards);
BEGIN
    IF madpca._has_one_join(m) THEN
        RETURN madpca._add_level(level, name,
            madpca._each(product.formula, madpca._numbered('#', m.k)), m.as_arrays);
    END IF;
    RETURN madpca._joined_products(level, name, m.numbers_sql, product.weights, product.formula,
        CASE WHEN backwards THEN m.width ELSE m.k END);
END $$;

-- The results, by slower functions, for a row that the query was not written for: its group has gained components,
-- or it has a gap to fill. They are NULL for any other row.
CREATE OR REPLACE FUNCTION madpca._slow_columns(m madpca._model_sql, row_sql text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    z CONSTANT text := format('madpca._deviations(%s, m.center, m.residual, m.gap, m.scale)', row_sql);
    scores CONSTANT text := format('madpca._row_scores(m.components[:m.k], %s)', z);
    is_slow CONSTANT text := concat_ws(' OR ', CASE WHEN m.may_grow THEN 'm.k > ' || m.k END,
        CASE WHEN m.is_folded THEN format('m.fills AND (''NaN'' = ANY (%s)) IS NOT FALSE', row_sql) END);
BEGIN
    RETURN CASE WHEN is_slow = '' THEN '{}' ELSE madpca._each('CASE WHEN %s THEN %s END AS %s',
        array_fill(is_slow, '{3}'),
        ARRAY[format('madpca._each_over(%s, m.divisors)', scores),
              format('madpca._sum_of_squares(madpca._row_residuals(m.components, %s, %s))', z, scores),
              format('madpca._sum_of_squares(madpca._each_over(%s, m.std_devs))', scores)],
        '{slow_scores, slow_error, slow_t2}') END;
END $$;

CREATE OR REPLACE FUNCTION madpca._slow_or_sql(m madpca._model_sql, slow_column text, expression text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (m).may_grow OR (m).is_folded THEN format('coalesce(r.%s, %s)', slow_column, expression)
            ELSE expression END;
