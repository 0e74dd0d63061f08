-- The scorer, which writes the query for every table, view, filled column, report and MADlib function.

CREATE OR REPLACE FUNCTION madpca._model_size(
    fits madpca._fits[], OUT width integer, OUT k integer, OUT sizes_differ boolean)
LANGUAGE sql IMMUTABLE BEGIN ATOMIC
    SELECT max(cardinality(mean)), max(n_components), count(DISTINCT (cardinality(mean), n_components)) > 1
    FROM unnest(fits) WHERE n_components > 0;
END;

-- Checks a request and chooses its multiplier. fits_sql is a FROM item with the fits; a view reads the stored ones.
CREATE OR REPLACE FUNCTION madpca._scorer_for(
    model madpca._models, fits madpca._fits[], source madpca._source, task text, carried text[],
    n_components integer DEFAULT NULL, alpha float8 DEFAULT NULL, fits_sql text DEFAULT 'pg_catalog.unnest($1)',
    is_view boolean DEFAULT false, fence text DEFAULT 'offset') RETURNS madpca._scorer
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    every_step CONSTANT jsonb := '{"center": true, "scale": true, "whiten": true, "missing": "mean"}';
    s madpca._scorer;
BEGIN
    IF task IN ('diagnostics', 'ranking') THEN
        PERFORM madpca._check_option(coalesce(alpha BETWEEN 1e-12 AND 0.5, false), 'alpha', alpha, 'from 1e-12 to 0.5');
        s.alpha := alpha;
        IF NOT (model.options -> 'center')::boolean THEN
            RAISE NOTICE 'is_outlier is NULL, because control limits need a model with center';
        END IF;
    END IF;
    SELECT * INTO s.width, s.k, s.sizes_differ FROM madpca._model_size(fits);
    PERFORM madpca._check_option(n_components BETWEEN 1 AND s.k, 'n_components', n_components,
        format('from 1 to the model''s %s', s.k));
    s.k := coalesce(n_components, s.k);
    source.width := CASE task WHEN 'inverse' THEN s.k ELSE s.width END;
    SELECT model, source, task, carried, is_view, fence INTO s.model, s.source, s.task, s.carried, s.is_view, s.fence;
    s.steps := jsonb_populate_record(s.steps, CASE WHEN is_view THEN every_step ELSE model.options END);
    s.is_ragged := CASE WHEN is_view THEN source.is_array AND source.groups <> '{}' ELSE s.sizes_differ END;
    s.may_grow := is_view AND n_components IS NULL;
    s.multiplier := (SELECT m FROM madpca._multipliers(s, fits[1]) AS m WHERE m.suits LIMIT 1);
    s.has_constants := (s.multiplier).numbers = 'constants';
    s.has_slow_rows := s.may_grow OR (s.multiplier).numbers = 'folded';
    s.as_arrays := (s.multiplier).needs_arrays OR cardinality(carried) + s.k + 2 * s.width > 1600;
    s.fits_sql := CASE WHEN is_view THEN madpca._live_fits_sql(s)
        ELSE format('(SELECT f.*, %s AS options FROM %s f)', madpca._literal(model.options), fits_sql) END;
    s.fit := CASE WHEN s.has_constants THEN fits[1] END;
    RETURN s;
END $$;

-- The level with its terms times the components, or backwards, times their transpose.
CREATE OR REPLACE FUNCTION madpca._multiplied(s madpca._scorer, level madpca._level, direction text)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT * FROM %s($1, $2, $3)', (s.multiplier).product) INTO level USING s, level, direction;
    RETURN level;
END $$;

-- The terms as one array, cut to the length that count_sql gives for the row's group.
CREATE OR REPLACE FUNCTION madpca._array_sql(s madpca._scorer, terms madpca._series, count_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format('CASE WHEN r.ok THEN %s END', madpca._slow_or_sql(s, 'slow_scores',
    format(CASE WHEN (s).is_view OR (s).is_ragged THEN '(%s)[:%s]' ELSE '%s' END, madpca._listed_sql(terms), count_sql)));

-- Whitens the scores, and lays them out as pc1, pc2, ... or as the array or vector scores.
CREATE OR REPLACE FUNCTION madpca._score_columns(s madpca._scorer, n madpca._numbers, scores madpca._series, layout text)
RETURNS madpca._expression[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (s.steps).whiten AND (s.multiplier).numbers <> 'folded' THEN
        scores := madpca._combined('%s / %s', scores, madpca._entries(s, n.divisors, 'coalesce(r.divisors[#], 1)', s.k));
    END IF;
    IF layout = 'columns' THEN
        RETURN madpca._named(madpca._numbered('pc#', s.k), VARIADIC madpca._each('CASE WHEN r.ok%s THEN %s END',
            madpca._numbered(CASE WHEN s.is_view OR s.is_ragged THEN ' AND # <= r.k' END, s.k),
            madpca._each(CASE (s.multiplier).numbers
                WHEN 'folded' THEN 'coalesce(r.slow_scores[%2$s], %1$s)' ELSE '%s' END,
                scores.items, madpca._numbered('#', s.k))));
    END IF;
    RETURN madpca._named('{scores}', format(CASE layout WHEN 'array' THEN '%s' ELSE '(%s)::%s.vector%s' END,
        madpca._array_sql(s, scores, 'r.k'), madpca._extension_schema('vector'),
        CASE WHEN NOT s.sizes_differ THEN format('(%s)', s.k) END));
END $$;

-- Answers a request. The task check gives only the flag ok. The task residuals gives them as an array, with their sum of
-- squares and that of the input, all over the scale.
CREATE OR REPLACE FUNCTION madpca._scored(s madpca._scorer, layout text DEFAULT 'array') RETURNS madpca._results
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    n CONSTANT madpca._numbers := madpca._numbers_of(s.model, s.fit, s.k);
    level madpca._level;
    standardized madpca._series;
    scores madpca._series;
BEGIN
    IF s.task = 'inverse' THEN
        RETURN madpca._inverted(s, n);
    ELSIF s.task = 'check' THEN
        level := madpca._input_level(s, madpca._group_join_sql(s));
        RETURN ROW(level.from_sql, level.passed);
    END IF;
    EXECUTE format('SELECT * FROM %s($1)', (s.multiplier).deviations) INTO level USING s;
    standardized := level.terms;
    level := madpca._multiplied(s, level, 'forward');
    IF s.task = 'scores' THEN
        RETURN ROW(level.from_sql, madpca._score_columns(s, n, level.terms, layout));
    END IF;
    level := madpca._level_of(s, level, 's', level.terms);
    scores := level.terms;
    level := madpca._multiplied(s, level, 'backward');
    level := madpca._level_of(s, level, 'e', madpca._combined(madpca._flushed(s, '%s - %s'), standardized, level.terms));
    IF s.task = 'residuals' THEN
        RETURN ROW(level.from_sql, madpca._named('{residuals, residual, input}',
            madpca._array_sql(s, level.terms, 'r.width'),
            format('CASE WHEN r.ok THEN %s END', madpca._squares_sql(level.terms)),
            format('CASE WHEN r.ok THEN %s END', madpca._squares_sql(madpca._combined(
                madpca._flush_sql('%s + coalesce(%s / %s, 0)'), standardized,
                madpca._entries(s, n.mean, 'r.mean[#]', s.width), madpca._entries(s, n.scale, 'r.scale[#]', s.width))))));
    END IF;
    RETURN ROW(level.from_sql,
        madpca._score_columns(s, n, scores, layout) || madpca._diagnostic_columns(s, n, scores, level.terms));
END $$;

-- The query of the results, after the carried columns under the names that are given.
CREATE OR REPLACE FUNCTION madpca._results_sql(results madpca._results, kept text[]) RETURNS text
LANGUAGE sql STABLE
RETURN format('SELECT %s FROM %s', madpca._commas(madpca._select_list(
    madpca._named(kept, VARIADIC madpca._numbered('r.c#', cardinality(kept))) || (results).columns)), (results).from_sql);
