-- Projecting in single precision, with pgvector's inner_product. The center is subtracted first, so a score's
-- error is a few roundings of the row's distance from the center, whatever the offset of the data.

-- Whether a fit is wide enough to gain by it, and far from the limits of single precision.
-- Whitening would magnify the roundings in a component that has little of the variance.
CREATE OR REPLACE FUNCTION @extschema@._suits_single(model @extschema@._models, fit @extschema@._fits) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN model.is_array AND fit.n_components > 0 AND cardinality(fit.mean) BETWEEN 32 AND 16000
        AND NOT model.options @> '{"single_precision": false}' AND fit.total_variance BETWEEN 1e-30 AND 1e30
        AND NOT (model.options @> '{"whiten": true}'
                 AND fit.eigenvalues[fit.n_components] < @extschema@._times(fit.total_variance, 1e-6))
        AND 1e-15 < ALL (fit.scale) AND 1e15 > ALL (fit.scale) AND 1e30 > ALL (fit.mean) AND -1e30 < ALL (fit.mean);
END $$;

-- Rounds to single precision. A plain cast would raise an error where that gives zero.
CREATE OR REPLACE FUNCTION @extschema@._single(x float8) RETURNS real
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (x + 1e-27::float8 - 1e-27::float8)::real;

-- A score is inner_product(x - the center as a vector, weights) + correction.
CREATE OR REPLACE FUNCTION @extschema@._single_weights(model @extschema@._models, fit @extschema@._fits, k integer)
RETURNS TABLE (component integer, correction float8, weights real[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scales CONSTANT float8[] := fit.scale;
    roundings CONSTANT float8[] := ARRAY(
        SELECT CASE WHEN (model.options -> 'center')::boolean
                    THEN @extschema@._flush(@extschema@._single(mean) - mean - residual) ELSE 0 END
        FROM unnest(fit.mean, fit.mean_residual) AS u(mean, residual));
BEGIN
    RETURN QUERY
    -- A slice of a field copies only itself, unlike that of an array variable.
    SELECT c, w.* FROM generate_series(1, k) AS c, LATERAL (
        SELECT sum(u.weight * u.rounding), array_agg(u.weight)
        FROM (SELECT @extschema@._single(@extschema@._flush(unnest(fit.components[c:c])) / unnest(scales)) AS weight,
                  unnest(roundings) AS rounding) AS u) AS w;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._store_weights(model @extschema@._models, fits @extschema@._fits[]) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    fit @extschema@._fits;
BEGIN
    FOR i IN 1 .. cardinality(fits) LOOP  -- FOREACH would copy the array
        fit := fits[i];
        -- pgvector indexes no more than 4,000 dimensions, even of halfvec.
        CONTINUE WHEN fit.n_components > 4000 OR NOT @extschema@._suits_single(model, fit);
        INSERT INTO @extschema@._weights
        SELECT fit.model, fit.group_number, w.* FROM @extschema@._single_weights(model, fit, fit.n_components) AS w;
    END LOOP;
END $$;

-- The planner turns it into a constant.
CREATE OR REPLACE FUNCTION @extschema@._vector_sql(numbers anyarray) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format('%s::%s.vector', @extschema@._literal(numbers), @extschema@._extension_schema('vector'));
END $$;

CREATE OR REPLACE FUNCTION @extschema@._has_weights(name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM @extschema@._weights WHERE model = name);
END $$;

-- A formula for _joined_products.
CREATE OR REPLACE FUNCTION @extschema@._inner_product_sql(vector_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format('%s.inner_product(%s, m.w%%1$s_1)', replace(@extschema@._extension_schema('vector'), '%', '%%'), vector_sql);

-- As _multiplied.
CREATE OR REPLACE FUNCTION @extschema@._single_multiplied(
    m @extschema@._model_sql, level @extschema@._level, name text, backwards boolean) RETURNS @extschema@._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home CONSTANT text := @extschema@._extension_schema('vector');
    components CONSTANT float8[] := m.components;
    outputs CONSTANT integer := CASE WHEN backwards THEN m.width ELSE m.k END;
BEGIN
    level := @extschema@._add_level(level, name,
        ARRAY[format('CASE WHEN r.ok THEN %s::%s.vector END', @extschema@._listed_sql(level.terms), home)], false);
    IF m.numbers_sql IS NOT NULL THEN
        RETURN @extschema@._joined_products(level, name || '_', m.numbers_sql,
            ARRAY[format('@extschema@._as_vector(@extschema@._flattened(n.components%s))',
                CASE WHEN backwards THEN format('[:%s][%%1$s:%%1$s]', m.k) ELSE '[%1$s:%1$s]' END)],
            @extschema@._inner_product_sql(level.terms[1]), outputs);
    END IF;
    level.terms := ARRAY(
        SELECT format('%s.inner_product(%s, %s)', home, level.terms[1], @extschema@._vector_sql(ARRAY(
            SELECT @extschema@._single(unnest(CASE WHEN backwards THEN components[:][i:i] ELSE components[i:i] END)))))
        FROM generate_series(1, outputs) AS i);
    RETURN level;
END $$;

-- A FROM item r, with the columns c1.. that it carries and the vector x.
CREATE OR REPLACE FUNCTION @extschema@._vector_rows_sql(source @extschema@._source, carried text[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@._fenced(@extschema@._each('%s AS c%4$s', carried) || (@extschema@._fetched_vector_sql(source) || ' AS x'),
        source.from_sql || ' t') || ' r';
END $$;

-- As _project_sql with no residuals and no fills. The row stays a vector, so no step is taken per feature.
CREATE OR REPLACE FUNCTION @extschema@._single_project_sql(
    model @extschema@._models, m @extschema@._model_sql, source @extschema@._source, carried text[])
RETURNS @extschema@._projection
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home CONSTANT text := @extschema@._extension_schema('vector');
    center_sql CONSTANT text := @extschema@._vector_sql(ARRAY(
        SELECT @extschema@._single(unnest((m.single).mean) * (model.options -> 'center')::boolean::integer)));
    passed CONSTANT text[] := @extschema@._numbered('r.c#', cardinality(carried));
    p @extschema@._projection;
BEGIN
    p.from_sql := @extschema@._fenced(passed || format('r.x IS NOT NULL AS ok, %s.vector_sub(%s, %s) AS x',
        home, @extschema@._checked_vector_sql(source, 'r.x'), center_sql), @extschema@._vector_rows_sql(source, carried)) || ' r';
    p.scores := ARRAY(
        SELECT format('(%s.inner_product(r.x, %s) + %s)',
            home, @extschema@._vector_sql(weights), @extschema@._literal(correction))
        FROM @extschema@._single_weights(model, m.single, m.k));
    RETURN p;
END $$;

-- The same for a view. A missing vector that the model fills in is the mean, which scores 0 if that is the center.
CREATE OR REPLACE FUNCTION @extschema@._single_live_project_sql(m @extschema@._model_sql, source @extschema@._source, carried text[])
RETURNS @extschema@._projection
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home CONSTANT text := @extschema@._extension_schema('vector');
    level @extschema@._level;
    p @extschema@._projection;
BEGIN
    level.from_sql := @extschema@._vector_rows_sql(source, carried) || m.join_sql;
    level.passed := @extschema@._numbered('r.c#', cardinality(carried)) || @extschema@._each('m.%s', m.carried)
        || 'r.x IS NOT NULL OR m.fills AS ok'::text || @extschema@._slow_columns(m, 'r.x::real[]::double precision[]');
    level := @extschema@._add_level(level, 'z', ARRAY[format('coalesce(%s.vector_sub(%s, m.center_vector), m.gap_vector)',
        home, @extschema@._checked_vector_sql(source, 'r.x'))], false);
    level := @extschema@._joined_products(level, 'forward',
        format('(SELECT true AS always, array_agg(weights::%s.vector ORDER BY component) AS weights,
                    array_agg(correction ORDER BY component) AS corrections
                 FROM @extschema@._weights WHERE model = %L)', home, (m.single).model),
        '{n.weights[%1$s], n.corrections[%1$s]}',
        format('coalesce(%s + m.w%%1$s_2, 0)', @extschema@._inner_product_sql(level.terms[1])), m.k);
    p.from_sql := level.from_sql;
    p.scores := level.terms;
    RETURN p;
END $$;
