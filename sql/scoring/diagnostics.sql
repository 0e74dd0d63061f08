-- Reconstruction error, Hotelling's T2, and the flag for a row that is beyond their limits.

CREATE OR REPLACE FUNCTION madpca._squares_sql(terms madpca._series) RETURNS text
LANGUAGE sql STABLE
RETURN madpca._sum_sql(madpca._each('%1$s * %1$s', (terms).items));

-- The task ranking also gets the limits, and the number of the row's group.
CREATE OR REPLACE FUNCTION madpca._diagnostic_columns(
    s madpca._scorer, n madpca._numbers, scores madpca._series, residuals madpca._series) RETURNS madpca._expression[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fit CONSTANT madpca._fits := s.fit;
    error_sql CONSTANT text := madpca._slow_or_sql(s, 'slow_error', madpca._squares_sql(residuals));
    -- A component with no variance adds nothing to T2.
    t2_sql CONSTANT text := madpca._slow_or_sql(s, 'slow_t2', madpca._sum_sql(madpca._each('coalesce(%1$s * %1$s, 0)',
        madpca._each(madpca._flush_sql('%s / nullif(%s, ''0'')'),
            scores.items, (madpca._entries(s, n.std_devs, 'r.std_devs[#]', s.k)).items))));
    limits CONSTANT text[] := (madpca._entries(s, coalesce(madpca._fit_limits((s.model).options, fit.n, fit.rows_used,
        fit.eigenvalues, fit.total_variance, s.k, s.alpha), ARRAY[NULL, NULL]::float8[]), 'r.limits[#]', 2)).items;
BEGIN
    RETURN madpca._named('{reconstruction_error, t2, is_outlier}', VARIADIC madpca._each('CASE WHEN r.ok THEN %s END',
            ARRAY[error_sql, t2_sql, format('%s > %s OR %s > %s', t2_sql, limits[1], error_sql, limits[2])]))
        || CASE s.task WHEN 'ranking' THEN madpca._named('{t2_limit, error_limit, group_number}', VARIADIC limits
            || CASE WHEN s.has_constants THEN fit.group_number::text ELSE 'r.group_number' END) END;
END $$;
