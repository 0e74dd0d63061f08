-- The numbers by which a fit scores rows.

-- The one place where a fit and its model's options become offsets and weights. Views call it, and the planner
-- inlines it. An array that the options do not call for is NULL. Slicing fetches an array once, and not at each use.
CREATE OR REPLACE FUNCTION madpca._fit_numbers(
    options jsonb, mean float8[], residual float8[], scale float8[], components float8[], variances float8[], k integer)
RETURNS TABLE (width integer, k integer, fills boolean, mean float8[], scale float8[], center float8[],
    residual float8[], gap float8[], components float8[], std_devs float8[], divisors float8[])
LANGUAGE sql IMMUTABLE PARALLEL SAFE BEGIN ATOMIC
    SELECT cardinality(mean), k, options @> '{"missing": "mean"}', mean[:], scale[:],
        CASE WHEN (options -> 'center')::boolean THEN mean[:] END,
        CASE WHEN (options -> 'center')::boolean THEN residual[:] END,
        CASE WHEN NOT (options -> 'center')::boolean THEN mean[:] END,
        components[:k], madpca._roots(variances[:k]),
        CASE WHEN (options -> 'whiten')::boolean THEN madpca._roots(variances[:k]) END;
END;

CREATE OR REPLACE FUNCTION madpca._numbers_of(model madpca._models, fit madpca._fits, k integer)
RETURNS madpca._numbers
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT n::madpca._numbers FROM madpca._fit_numbers(
        model.options, fit.mean, fit.mean_residual, fit.scale, fit.components, fit.eigenvalues, k) AS n);
END $$;

-- A subquery with each group's numbers.
CREATE OR REPLACE FUNCTION madpca._numbers_sql(s madpca._scorer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN madpca._fenced(
        '{f.group_key, f.group_number, true AS always, n.width, n.k, n.fills, n.mean, n.scale, n.center, n.residual,
          n.gap, n.std_devs, n.divisors}'::text[] || format('madpca._padded(n.components, %s) AS components', s.k)
        || format('madpca._fit_limits(f.options, f.n, f.rows_used, f.eigenvalues, f.total_variance, n.k, %s) AS limits',
            madpca._literal(s.alpha)),
        format('%s f, madpca._fit_numbers(f.options, f.mean, f.mean_residual, f.scale, f.components, f.eigenvalues, %s) n',
            s.fits_sql, CASE WHEN s.may_grow THEN 'f.n_components' ELSE format('least(f.n_components, %s)', s.k) END),
        s.fence);
END $$;

-- One of the arrays of numbers as the query reads it: as constants, or through the join.
CREATE OR REPLACE FUNCTION madpca._entries(s madpca._scorer, constants float8[], template text, count integer)
RETURNS madpca._series
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN s.has_constants THEN ROW(madpca._floats_sql(constants), NULL)::madpca._series
                ELSE madpca._series_of(template, count) END;
END $$;

-- A formula that keeps a deviation from underflowing in a product. Most constants show that none can.
CREATE OR REPLACE FUNCTION madpca._flushed(s madpca._scorer, formula text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN s.has_constants AND (s.steps).center
        AND (SELECT bool_and(abs(mean) > 1e-25 * greatest(scale, 1) AND std_dev > 1e-25 * greatest(scale, 1))
             FROM unnest((s.fit).mean, (s.fit).scale, (s.fit).std_dev) AS u(mean, scale, std_dev))
        AND NOT EXISTS (SELECT FROM unnest((s.fit).components) AS loading WHERE loading <> 0 AND abs(loading) < 1e-25)
        THEN formula ELSE madpca._flush_sql(formula) END;
END $$;
