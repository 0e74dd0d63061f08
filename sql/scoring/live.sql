-- How a view reads its model each time that it runs. It is written for the model's columns and size, and any options.

-- What a view's query takes for granted about its model.
CREATE OR REPLACE FUNCTION madpca._inputs_of(columns text[], is_array boolean, options jsonb) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN jsonb_build_object('columns', columns, 'is_array', is_array, 'group_by', options -> 'group_by')
    || jsonb_strip_nulls(jsonb_build_object('kinds', options -> 'kinds'));

CREATE OR REPLACE FUNCTION madpca._refuse_view(name text, is_dropped boolean) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_dropped THEN
        RAISE undefined_object USING MESSAGE = format('model "%s", which this view reads, does not exist', name);
    END IF;
    RAISE object_not_in_prerequisite_state USING HINT = 'The view''s owner can apply it again, with replace.',
        MESSAGE = format('model "%s" has other features, groups or precision than this view was made for', name);
END $$;

-- The stored fits. Reading them fails if the model no longer suits the query.
CREATE OR REPLACE FUNCTION madpca._live_fits_sql(s madpca._scorer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model CONSTANT madpca._models := s.model;
BEGIN
    RETURN format($sql$(
        SELECT f.group_key, f.group_number, f.n, f.rows_used, f.mean, f.mean_residual, f.scale, f.n_components,
            f.eigenvalues, f.total_variance, f.components, s.options
        FROM (SELECT 1 AS one) AS one
        LEFT JOIN (madpca._models s JOIN madpca._fits f ON f.model = s.model) ON s.model = %1$L AND f.n_components > 0
        %2$s
        WHERE CASE WHEN madpca._inputs_of(s.columns, s.is_array, s.options) = %3$L AND coalesce(s.key_types, %4$L) = %4$L
                AND cardinality(f.mean) %5$s %6$s %7$s THEN true
            ELSE madpca._refuse_view(%1$L, s.model IS NULL) END)$sql$,
        model.model,
        CASE WHEN (s.multiplier).is_single THEN 'LEFT JOIN madpca._weights w
            ON w.model = f.model AND w.group_number = f.group_number AND w.component = 1' END,
        madpca._inputs_of(model.columns, model.is_array, model.options),
        coalesce(model.key_types, madpca._key_types((s.source).groups), '{}'),
        CASE WHEN s.is_ragged THEN '<=' ELSE '=' END, s.width,
        CASE WHEN (s.multiplier).is_single THEN 'AND w.model IS NOT NULL' END);
END $$;

-- The results, by slower functions, for a row that the view was not written for: its group has gained components,
-- or it has a gap that folded weights cannot fill. They are NULL for any other row.
CREATE OR REPLACE FUNCTION madpca._slow_columns(s madpca._scorer, row_sql text) RETURNS madpca._expression[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    z CONSTANT text := format('madpca._deviations(%s, m.center, m.residual, m.gap, m.scale)', row_sql);
    scores CONSTANT text := format('madpca._row_scores(m.components[:m.k], %s)', z);
    is_slow CONSTANT text := concat_ws(' OR ', CASE WHEN s.may_grow THEN 'm.k > ' || s.k END,
        CASE (s.multiplier).numbers WHEN 'folded'
            THEN format('m.fills AND (''NaN'' = ANY (%s)) IS NOT FALSE', row_sql) END);
BEGIN
    RETURN madpca._named('{slow_scores, slow_error, slow_t2}', VARIADIC madpca._each('CASE WHEN %s THEN %s END',
        array_fill(is_slow, '{3}'),
        ARRAY[format('madpca._each_over(%s, m.divisors)', scores),
              format('madpca._sum_of_squares(madpca._row_residuals(m.components, %s, %s))', z, scores),
              format('madpca._sum_of_squares(madpca._each_over(%s, m.std_devs))', scores)]));
END $$;

CREATE OR REPLACE FUNCTION madpca._slow_or_sql(s madpca._scorer, slow_column text, expression text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (s).has_slow_rows THEN format('coalesce(r.%s, %s)', slow_column, expression) ELSE expression END;
