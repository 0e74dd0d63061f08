-- Multiplying in single precision, with pgvector's inner_product. For scores alone the row stays a vector, r.z, so no
-- step is taken per feature. Otherwise its terms are computed as usual, and then gathered into one.

-- The planner turns it into a constant.
CREATE OR REPLACE FUNCTION madpca._vector_sql(numbers float8[]) RETURNS text
LANGUAGE sql STABLE
RETURN format('%s::%s.vector',
    madpca._literal(ARRAY(SELECT madpca._single(unnest(numbers)))), madpca._extension_schema('vector'));

CREATE OR REPLACE FUNCTION madpca._inner_product_sql(one text, other text) RETURNS text
LANGUAGE sql STABLE
RETURN format('%s.inner_product(%s, %s)', madpca._extension_schema('vector'), one, other);

-- The level with the vector z, which is the row less the center. A missing vector that a view's model fills in is the
-- mean, which scores 0 if that is the center.
CREATE OR REPLACE FUNCTION madpca._vector_deviations(s madpca._scorer) RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    subtraction_sql CONSTANT text := format('%s.vector_sub(%s, %s)',
        madpca._extension_schema('vector'), madpca._checked_vector_sql(s.source, 'r.x'),
        CASE WHEN s.is_view THEN 'm.center_vector' ELSE madpca._vector_sql(
            coalesce((madpca._numbers_of(s.model, s.fit, 1)).center, array_fill(0, ARRAY[s.width]))) END);
    level madpca._level;
BEGIN
    level.from_sql := madpca._fenced(madpca._aliased(s.carried, 'c') || (madpca._fetched_vector_sql(s.source) || ' AS x'),
        (s.source).from_sql || ' t', s.fence) || ' r';
    level.passed := madpca._first_passed(
        s, concat('r.x IS NOT NULL', CASE WHEN s.is_view THEN ' OR m.fills' END), 'r.x::real[]');
    IF NOT s.is_view THEN
        RETURN madpca._next_level(s, level, madpca._named('{z}', subtraction_sql));
    END IF;
    level.from_sql := level.from_sql || madpca._first_join_sql(s, ARRAY[
        'madpca._as_vector(coalesce(n.center, array_fill(0, ARRAY[n.width]))) AS center_vector',
        'madpca._as_vector(n.gap) AS gap_vector']);
    RETURN madpca._next_level(s, level, madpca._named('{z}', format('coalesce(%s, m.gap_vector)', subtraction_sql)));
END $$;

CREATE OR REPLACE FUNCTION madpca._vector_product(s madpca._scorer, level madpca._level, direction text)
RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._with_terms(level, ARRAY(
    SELECT format('(%s + %s)', madpca._inner_product_sql('r.z', format('%s::%s.vector',
        madpca._literal(weights), madpca._extension_schema('vector'))), madpca._literal(correction))
    FROM madpca._single_weights(madpca._numbers_of((s).model, (s).fit, (s).k))));

CREATE OR REPLACE FUNCTION madpca._live_vector_product(s madpca._scorer, level madpca._level, direction text)
RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._with_sums(s, level,
    format('(SELECT true AS always, array_agg(weights::%s.vector ORDER BY component) AS weights,
                array_agg(correction ORDER BY component) AS corrections
             FROM madpca._weights WHERE model = %L)', madpca._extension_schema('vector'), (s).model.model),
    ARRAY(SELECT ROW(format('coalesce(%s + m.offset%s, 0)', madpca._inner_product_sql('r.z', 'm.w' || i), i),
                     ARRAY[format('n.weights[%1$s] AS w%1$s', i), format('n.corrections[%1$s] AS offset%1$s', i)]
                 )::madpca._joined_sum FROM generate_series(1, (s).k) AS i));

-- The level with its terms as the vector r.name.
CREATE OR REPLACE FUNCTION madpca._gathered(s madpca._scorer, level madpca._level, name text) RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._next_level(s, level, madpca._named(ARRAY[name], format(
    'CASE WHEN r.ok THEN %s::%s.vector END', madpca._listed_sql((level).terms), madpca._extension_schema('vector'))));

CREATE OR REPLACE FUNCTION madpca._terms_product(s madpca._scorer, level madpca._level, direction text)
RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._with_terms(madpca._gathered(s, level, direction), ARRAY(
    SELECT madpca._inner_product_sql('r.' || direction, madpca._vector_sql(weights))
    FROM madpca._constant_weights(s, direction) AS weights));

CREATE OR REPLACE FUNCTION madpca._live_terms_product(s madpca._scorer, level madpca._level, direction text)
RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._with_sums(s, madpca._gathered(s, level, direction), madpca._numbers_sql(s), ARRAY(
    SELECT ROW(madpca._inner_product_sql('r.' || direction, 'm.w' || i), ARRAY[format(
        'madpca._as_vector(madpca._flattened(n.components%1$s[%2$s:%2$s])) AS w%2$s',
        CASE direction WHEN 'backward' THEN format('[:%s]', (s).k) END, i)])::madpca._joined_sum
    FROM generate_series(1, madpca._output_count(s, direction)) AS i));
