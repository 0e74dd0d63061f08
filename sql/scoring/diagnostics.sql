-- Reconstruction error, Hotelling's T2, and the flag for a row that is beyond their limits.

-- The limits for a row f of _fits. They assume centred data, so without center they are NULL.
-- The row of a view also has the model's options.
CREATE OR REPLACE FUNCTION madpca._limits_sql(
    model madpca._models, n_components integer, alpha float8, is_view boolean DEFAULT false) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM madpca._check_option(coalesce(alpha BETWEEN 1e-12 AND 0.5, false), 'alpha', alpha,
        'from 1e-12 to 0.5');
    IF NOT (model.options -> 'center')::boolean THEN
        RAISE NOTICE 'is_outlier is NULL, because control limits need a model with center';
    END IF;
    RETURN format('CASE WHEN %s THEN madpca._control_limits(%s, %s,
            madpca._with_rounding_left(f.eigenvalues, f.total_variance, %4$s), %4$s, %5$s) END',
        CASE WHEN is_view THEN 'f.is_centered' ELSE (model.options -> 'center')::boolean::text END,
        -- Fractional weights say nothing of how many rows there were.
        'greatest(f.n, f.rows_used)',
        CASE WHEN is_view THEN 'f.ddof' ELSE (model.options -> 'ddof')::integer::text END,
        format('least(f.n_components, %s)', madpca._literal(n_components)), madpca._literal(alpha));
END $$;

CREATE OR REPLACE FUNCTION madpca._diagnostic_columns(
    m madpca._model_sql, p madpca._projection, limits_sql text, fit madpca._fits) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    error_sql CONSTANT text := madpca._slow_or_sql(m, 'slow_error',
        madpca._sum_sql(madpca._each('%1$s * %1$s', p.residuals)));
    -- A component with no variance adds nothing to T2.
    t2_sql CONSTANT text := madpca._slow_or_sql(m, 'slow_t2', madpca._sum_sql(madpca._each('coalesce(%1$s * %1$s, 0)',
        madpca._each(madpca._flush_sql('%s / nullif(%s, ''0'')'), p.scores, m.std_devs))));
    limits text[] := '{r.limits[1], r.limits[2]}';
BEGIN
    IF m.join_sql = '' THEN
        EXECUTE format('SELECT madpca._floats_sql(coalesce(%s, ARRAY[NULL, NULL]::float8[])) FROM (SELECT $1.*) f',
            limits_sql)
        INTO limits USING fit;
    END IF;
    RETURN madpca._each('CASE WHEN r.ok THEN %s END AS %s',
        ARRAY[error_sql, t2_sql, format('%s > %s OR %s > %s', t2_sql, limits[1], error_sql, limits[2])],
        '{reconstruction_error, t2, is_outlier}');
END $$;
