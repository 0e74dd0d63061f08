-- Reconstruction error, Hotelling's T2, and the control limits that make a row an outlier.

-- Stirling's series, after stepping up to where it converges well.
CREATE OR REPLACE FUNCTION @extschema@._log_gamma(x float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    product float8 := 1;
BEGIN
    WHILE x < 10 LOOP
        product := product * x;
        x := x + 1;
    END LOOP;
    RETURN (x - 0.5::float8) * ln(x) - x + ln(2 * pi()) / 2
        + (1 - (1 - 2 / (7 * x * x)) / (30 * x * x)) / (12 * x) - ln(product);
END $$;

-- The incomplete beta function is x^a (1 - x)^b / (a B(a, b)) over this continued fraction (Lentz's method).
CREATE OR REPLACE FUNCTION @extschema@._beta_fraction(x float8, a float8, b float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fraction float8 := 1;
    upper float8 := 1;
    lower float8 := 0;
    term float8;
    m float8;
BEGIN
    FOR i IN 1 .. 100000 LOOP
        m := i / 2;
        term := x * CASE WHEN i % 2 = 0 THEN m * (b - m) ELSE -(a + m) * (a + b + m) END / ((a + i - 1) * (a + i));
        lower := 1 / (1 + term * lower);
        upper := 1 + term / upper;
        fraction := fraction * upper * lower;
        EXIT WHEN abs(upper * lower - 1) < 1e-12::float8 AND i % 2 = 1;
    END LOOP;
    RETURN fraction;
END $$;

-- The value that an F(d1, d2) variable exceeds with chance alpha: Newton's method on the log of both.
CREATE OR REPLACE FUNCTION @extschema@._f_quantile(alpha float8, d1 float8, d2 float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    a CONSTANT float8 := d2 / 2;
    b CONSTANT float8 := d1 / 2;
    log_beta CONSTANT float8 := @extschema@._log_gamma(a) + @extschema@._log_gamma(b) - @extschema@._log_gamma(a + b);
    log_f float8 := sqrt(-2 * ln(alpha) * (2 / d1 + 2 / d2)) / 2;
    odds float8;
    log_density float8;
    log_tail float8;
    step float8;
BEGIN
    FOR i IN 1 .. 200 LOOP
        odds := exp(log_f) * d1 / d2;
        log_density := b * ln(odds) - (a + b) * ln(1 + odds) - log_beta;
        log_tail := CASE WHEN 1 / (1 + odds) < (a + 1) / (a + b + 2)
            THEN log_density - ln(a * @extschema@._beta_fraction(1 / (1 + odds), a, b))
            ELSE ln(1 - exp(greatest(log_density, -700))
                / (b * @extschema@._beta_fraction(odds / (1 + odds), b, a))) END;
        step := (log_tail - ln(alpha)) * exp(least(log_tail - log_density, 700));
        log_f := log_f + greatest(-2, least(2, step));
        EXIT WHEN abs(step) < 1e-7::float8;
    END LOOP;
    RETURN exp(log_f);
END $$;

-- The limits of T2 and of the squared reconstruction error, which share alpha between them.
CREATE OR REPLACE FUNCTION @extschema@._control_limits(
    n float8, ddof integer, eigenvalues float8[], n_components integer, alpha float8) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k CONSTANT integer := cardinality(array_remove(eigenvalues[:n_components], 0::float8));
    largest_left CONSTANT float8 := coalesce(eigenvalues[n_components + 1], 0);
    share CONSTANT float8 := CASE WHEN largest_left > 0 THEN 1 - sqrt(1 - alpha) ELSE alpha END;
    eigenvalue float8;
    sums float8[] := '{0, 0, 0}';
    freedom float8;
    t2_limit float8 := 'Infinity';
    -- With no variance left, only a row that leaves the model's space by more than rounding is an outlier.
    error_limit float8 := @extschema@._times(eigenvalues[1], 1e-10);
BEGIN
    IF n = 'NaN' THEN  -- unknown, as in a model from MADlib
        t2_limit := NULL;
    ELSIF k > 0 AND n >= k + 1 THEN  -- for a new row from a normal distribution
        t2_limit := k * (n + 1) * (n - ddof) / (n * (n - k)) * @extschema@._f_quantile(share, k, least(n - k, 1e7));
    END IF;
    IF 'NaN' = ANY (eigenvalues) THEN  -- the limit needs the whole spectrum
        error_limit := NULL;
    ELSIF largest_left > 0 THEN  -- a chi-squared variable with the same first three moments
        FOREACH eigenvalue IN ARRAY eigenvalues[n_components + 1:] LOOP
            eigenvalue := @extschema@._flush(@extschema@._over(eigenvalue, largest_left));
            sums := ARRAY[sums[1] + eigenvalue, sums[2] + eigenvalue * eigenvalue,
                sums[3] + eigenvalue * eigenvalue * eigenvalue];
        END LOOP;
        freedom := sums[2] ^ 3 / sums[3] ^ 2;
        error_limit := largest_left
            * (sums[1] + sums[3] / sums[2] * freedom * (@extschema@._f_quantile(share, freedom, 1e7) - 1));
    END IF;
    RETURN ARRAY[t2_limit, error_limit];
END $$;

-- The limits for a row f of _fits. They assume centred data, so without center they are NULL.
CREATE OR REPLACE FUNCTION @extschema@._limits_sql(model @extschema@._models, n_components integer, alpha float8)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @extschema@._check_option(coalesce(alpha BETWEEN 1e-12 AND 0.5, false), 'alpha', alpha,
        'from 1e-12 to 0.5');
    IF NOT (model.options -> 'center')::boolean THEN
        RAISE NOTICE 'is_outlier is NULL, because control limits need a model with center';
        RETURN 'NULL::double precision[]';
    END IF;
    RETURN format('@extschema@._control_limits(%s, %s, ' ||
        '@extschema@._with_rounding_left(f.eigenvalues, f.total_variance, least(f.n_components, %3$s)), ' ||
        'least(f.n_components, %3$s), %4$s)',
        -- Fractional weights say nothing of how many rows there were.
        'greatest(f.n, f.rows_used)', model.options -> 'ddof', @extschema@._literal(n_components),
            @extschema@._literal(alpha));
END $$;

CREATE OR REPLACE FUNCTION @extschema@._diagnostic_columns(
    m @extschema@._model_sql, p @extschema@._projection, limits_sql text, fit @extschema@._fits) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    error_sql CONSTANT text := @extschema@._sum_sql(@extschema@._each('%1$s * %1$s', p.residuals));
    -- A component with no variance adds nothing to T2.
    t2_sql CONSTANT text := @extschema@._sum_sql(@extschema@._each(
        'coalesce(%1$s * %1$s, 0)', @extschema@._each(@extschema@._flush_sql('%s / nullif(%s, ''0'')'), p.scores,
            m.std_devs)));
    limits text[] := '{r.limits[1], r.limits[2]}';
BEGIN
    IF m.join_sql = '' THEN
        EXECUTE format('SELECT @extschema@._floats_sql(coalesce(%s, ARRAY[NULL, NULL]::float8[])) FROM (SELECT $1.*) f',
            limits_sql)
        INTO limits USING fit;
    END IF;
    RETURN @extschema@._each('CASE WHEN r.ok THEN %s END AS %s',
        ARRAY[error_sql, t2_sql, format('%s > %s OR %s > %s', t2_sql, limits[1], error_sql, limits[2])],
        '{reconstruction_error, t2, is_outlier}');
END $$;
