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

-- The level with the vector z, which is the row less the center, or else the gap.
CREATE OR REPLACE FUNCTION madpca._vector_level(
    s madpca._scorer, join_sql text, center_sql text, gap_sql text, fills_sql text) RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    level madpca._level;
BEGIN
    level.from_sql := madpca._fenced(madpca._aliased(s.carried, 'c') || (madpca._fetched_vector_sql(s.source) || ' AS x'),
        (s.source).from_sql || ' t', s.fence) || ' r' || join_sql;
    level.passed := madpca._first_passed(s, 'r.x IS NOT NULL OR ' || fills_sql, 'r.x::real[]');
    RETURN madpca._next_level(s, level, madpca._named('{z}', format('coalesce(%s.vector_sub(%s, %s), %s)',
        madpca._extension_schema('vector'), madpca._checked_vector_sql(s.source, 'r.x'), center_sql, gap_sql)));
END $$;

CREATE OR REPLACE FUNCTION madpca._vector_deviations(s madpca._scorer) RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._vector_level(s, '', madpca._vector_sql(
    coalesce((madpca._numbers_of((s).model, (s).fit, 1)).center, array_fill(0, ARRAY[(s).width]))), 'NULL', 'false');

CREATE OR REPLACE FUNCTION madpca._vector_product(s madpca._scorer, level madpca._level, backwards boolean)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    level.terms := ROW(ARRAY(
        SELECT format('(%s + %s)', madpca._inner_product_sql('r.z', format('%s::%s.vector',
            madpca._literal(weights), madpca._extension_schema('vector'))), madpca._literal(correction))
        FROM madpca._single_weights(madpca._numbers_of(s.model, s.fit, s.k))), NULL::text);
    RETURN level;
END $$;

-- A missing vector that the model fills in is the mean, which scores 0 if that is the center.
CREATE OR REPLACE FUNCTION madpca._live_vector_deviations(s madpca._scorer) RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._vector_level(s, madpca._first_join_sql(s, ARRAY[
    'madpca._as_vector(coalesce(n.center, array_fill(0, ARRAY[n.width]))) AS center_vector',
    'madpca._as_vector(n.gap) AS gap_vector']), 'm.center_vector', 'm.gap_vector', 'm.fills');

CREATE OR REPLACE FUNCTION madpca._live_vector_product(s madpca._scorer, level madpca._level, backwards boolean)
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

CREATE OR REPLACE FUNCTION madpca._terms_product(s madpca._scorer, level madpca._level, backwards boolean)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := CASE WHEN backwards THEN 'backward' ELSE 'forward' END;
BEGIN
    level := madpca._gathered(s, level, name);
    level.terms := ROW(ARRAY(SELECT madpca._inner_product_sql('r.' || name, madpca._vector_sql(weights))
                             FROM madpca._constant_weights(s, backwards) AS weights), NULL::text);
    RETURN level;
END $$;

CREATE OR REPLACE FUNCTION madpca._live_terms_product(s madpca._scorer, level madpca._level, backwards boolean)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := CASE WHEN backwards THEN 'backward' ELSE 'forward' END;
BEGIN
    RETURN madpca._with_sums(s, madpca._gathered(s, level, name), madpca._numbers_sql(s), ARRAY(
        SELECT ROW(madpca._inner_product_sql('r.' || name, 'm.w' || i), ARRAY[format(
            'madpca._as_vector(madpca._flattened(n.components%1$s[%2$s:%2$s])) AS w%2$s',
            CASE WHEN backwards THEN format('[:%s]', s.k) END, i)])::madpca._joined_sum
        FROM generate_series(1, CASE WHEN backwards THEN s.width ELSE s.k END) AS i));
END $$;
