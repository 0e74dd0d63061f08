-- Projecting in single precision, with pgvector's inner_product. The center is subtracted first, so a score's
-- error is a few roundings of the row's distance from the center, whatever the offset of the data.

-- Whether a fit is wide enough to gain by it, and far from the limits of single precision.
-- Whitening would magnify the roundings in a component that has little of the variance.
CREATE OR REPLACE FUNCTION madpca._suits_single(model madpca._models, fit madpca._fits) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN model.is_array AND fit.n_components > 0 AND cardinality(fit.mean) BETWEEN 32 AND 16000
        AND NOT model.options @> '{"single_precision": false}' AND fit.total_variance BETWEEN 1e-30 AND 1e30
        AND NOT (model.options @> '{"whiten": true}'
                 AND fit.eigenvalues[fit.n_components] < madpca._times(fit.total_variance, 1e-6))
        AND 1e-15 < ALL (fit.scale) AND 1e15 > ALL (fit.scale) AND 1e30 > ALL (fit.mean) AND -1e30 < ALL (fit.mean);
END $$;

-- Rounds to single precision. A plain cast would raise an error where that gives zero.
CREATE OR REPLACE FUNCTION madpca._single(x float8) RETURNS real
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (x + 1e-27::float8 - 1e-27::float8)::real;

-- A score is inner_product(x - the center as a vector, weights) + correction.
CREATE OR REPLACE FUNCTION madpca._single_weights(model madpca._models, fit madpca._fits, k integer)
RETURNS TABLE (component integer, correction float8, weights real[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scales CONSTANT float8[] := fit.scale;
    roundings CONSTANT float8[] := ARRAY(
        SELECT CASE WHEN (model.options -> 'center')::boolean
                    THEN madpca._flush(madpca._single(mean) - mean - residual) ELSE 0 END
        FROM unnest(fit.mean, fit.mean_residual) AS u(mean, residual));
BEGIN
    RETURN QUERY
    -- A slice of a field copies only itself, unlike that of an array variable.
    SELECT c, w.* FROM generate_series(1, k) AS c, LATERAL (
        SELECT sum(u.weight * u.rounding), array_agg(u.weight)
        FROM (SELECT madpca._single(madpca._flush(unnest(fit.components[c:c])) / unnest(scales)) AS weight,
                  unnest(roundings) AS rounding) AS u) AS w;
END $$;

CREATE OR REPLACE FUNCTION madpca._store_weights(model madpca._models, fits madpca._fits[]) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    fit madpca._fits;
BEGIN
    FOR i IN 1 .. cardinality(fits) LOOP  -- FOREACH would copy the array
        fit := fits[i];
        -- pgvector indexes no more than 4,000 dimensions, even of halfvec.
        CONTINUE WHEN fit.n_components > 4000 OR NOT madpca._suits_single(model, fit);
        INSERT INTO madpca._weights
        SELECT fit.model, fit.group_number, w.* FROM madpca._single_weights(model, fit, fit.n_components) AS w;
    END LOOP;
END $$;

-- The planner turns it into a constant.
CREATE OR REPLACE FUNCTION madpca._vector_sql(numbers anyarray) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format('%s::%s.vector', madpca._literal(numbers), madpca._extension_schema('vector'));
END $$;

CREATE OR REPLACE FUNCTION madpca._has_weights(name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM madpca._weights WHERE model = name);
END $$;

-- A formula for _joined_products.
CREATE OR REPLACE FUNCTION madpca._inner_product_sql(vector_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format('%s.inner_product(%s, m.w%%1$s_1)', replace(madpca._extension_schema('vector'), '%', '%%'), vector_sql);

-- As _multiplied.
CREATE OR REPLACE FUNCTION madpca._single_multiplied(
    m madpca._model_sql, level madpca._level, name text, backwards boolean) RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home CONSTANT text := madpca._extension_schema('vector');
    components CONSTANT float8[] := m.components;
    outputs CONSTANT integer := CASE WHEN backwards THEN m.width ELSE m.k END;
BEGIN
    level := madpca._add_level(level, name,
        ARRAY[format('CASE WHEN r.ok THEN %s::%s.vector END', madpca._listed_sql(level.terms), home)], false);
    IF m.numbers_sql IS NOT NULL THEN
        RETURN madpca._joined_products(level, name || '_', m.numbers_sql,
            ARRAY[format('madpca._as_vector(madpca._flattened(n.components%s))',
                CASE WHEN backwards THEN format('[:%s][%%1$s:%%1$s]', m.k) ELSE '[%1$s:%1$s]' END)],
            madpca._inner_product_sql(level.terms[1]), outputs);
    END IF;
    level.terms := ARRAY(
        SELECT format('%s.inner_product(%s, %s)', home, level.terms[1], madpca._vector_sql(ARRAY(
            SELECT madpca._single(unnest(CASE WHEN backwards THEN components[:][i:i] ELSE components[i:i] END)))))
        FROM generate_series(1, outputs) AS i);
    RETURN level;
END $$;

-- A FROM item r, with the columns c1.. that it carries and the vector x.
CREATE OR REPLACE FUNCTION madpca._vector_rows_sql(source madpca._source, carried text[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN madpca._fenced(madpca._each('%s AS c%4$s', carried) || (madpca._fetched_vector_sql(source) || ' AS x'),
        source.from_sql || ' t') || ' r';
END $$;

-- As _project_sql with no residuals and no fills. The row stays a vector, so no step is taken per feature.
CREATE OR REPLACE FUNCTION madpca._single_project_sql(
    model madpca._models, m madpca._model_sql, source madpca._source, carried text[])
RETURNS madpca._projection
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home CONSTANT text := madpca._extension_schema('vector');
    center_sql CONSTANT text := madpca._vector_sql(ARRAY(
        SELECT madpca._single(unnest((m.single).mean) * (model.options -> 'center')::boolean::integer)));
    passed CONSTANT text[] := madpca._numbered('r.c#', cardinality(carried));
    p madpca._projection;
BEGIN
    p.from_sql := madpca._fenced(passed || format('r.x IS NOT NULL AS ok, %s.vector_sub(%s, %s) AS x',
        home, madpca._checked_vector_sql(source, 'r.x'), center_sql), madpca._vector_rows_sql(source, carried)) || ' r';
    p.scores := ARRAY(
        SELECT format('(%s.inner_product(r.x, %s) + %s)',
            home, madpca._vector_sql(weights), madpca._literal(correction))
        FROM madpca._single_weights(model, m.single, m.k));
    RETURN p;
END $$;

-- The same for a view. A missing vector that the model fills in is the mean, which scores 0 if that is the center.
CREATE OR REPLACE FUNCTION madpca._single_live_project_sql(m madpca._model_sql, source madpca._source, carried text[])
RETURNS madpca._projection
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home CONSTANT text := madpca._extension_schema('vector');
    level madpca._level;
    p madpca._projection;
BEGIN
    level.from_sql := madpca._vector_rows_sql(source, carried) || m.join_sql;
    level.passed := madpca._numbered('r.c#', cardinality(carried)) || madpca._each('m.%s', m.carried)
        || 'r.x IS NOT NULL OR m.fills AS ok'::text || madpca._slow_columns(m, 'r.x::real[]::double precision[]');
    level := madpca._add_level(level, 'z', ARRAY[format('coalesce(%s.vector_sub(%s, m.center_vector), m.gap_vector)',
        home, madpca._checked_vector_sql(source, 'r.x'))], false);
    level := madpca._joined_products(level, 'forward',
        format('(SELECT true AS always, array_agg(weights::%s.vector ORDER BY component) AS weights,
                    array_agg(correction ORDER BY component) AS corrections
                 FROM madpca._weights WHERE model = %L)', home, (m.single).model),
        '{n.weights[%1$s], n.corrections[%1$s]}',
        format('coalesce(%s + m.w%%1$s_2, 0)', madpca._inner_product_sql(level.terms[1])), m.k);
    p.from_sql := level.from_sql;
    p.scores := level.terms;
    RETURN p;
END $$;
