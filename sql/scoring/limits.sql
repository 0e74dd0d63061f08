-- The control limits. Views call them, so as in arrays.sql no function here names another in PL/pgSQL.

-- Stirling's series, after stepping up to where it converges well.
CREATE OR REPLACE FUNCTION madpca._log_gamma(x float8) RETURNS float8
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

-- The value that an F(2b, 2a) variable exceeds with chance alpha: Newton's method on the log of both.
CREATE OR REPLACE FUNCTION madpca._invert_f_tail(alpha float8, a float8, b float8, log_beta float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    log_f float8 := sqrt(-2 * ln(alpha) * (1 / a + 1 / b)) / 2;
    odds float8;
    is_far boolean;
    fraction float8;
    log_density float8;
    log_tail float8;
    step float8;
BEGIN
    FOR attempt IN 1 .. 200 LOOP
        odds := exp(log_f) * b / a;
        is_far := 1 / (1 + odds) < (a + 1) / (a + b + 2);
        -- The incomplete beta function is x^p (1 - x)^q / (p B(p, q)) over this continued fraction (Lentz's method).
        DECLARE
            x CONSTANT float8 := CASE WHEN is_far THEN 1 ELSE odds END / (1 + odds);
            p CONSTANT float8 := CASE WHEN is_far THEN a ELSE b END;
            q CONSTANT float8 := CASE WHEN is_far THEN b ELSE a END;
            upper float8 := 1;
            lower float8 := 0;
            term float8;
            m float8;
        BEGIN
            fraction := 1;
            FOR i IN 1 .. 100000 LOOP
                m := i / 2;
                term := x * CASE WHEN i % 2 = 0 THEN m * (q - m) ELSE -(p + m) * (p + q + m) END
                    / ((p + i - 1) * (p + i));
                lower := 1 / (1 + term * lower);
                upper := 1 + term / upper;
                fraction := fraction * upper * lower;
                EXIT WHEN abs(upper * lower - 1) < 1e-12::float8 AND i % 2 = 1;
            END LOOP;
        END;
        log_density := b * ln(odds) - (a + b) * ln(1 + odds) - log_beta;
        log_tail := CASE WHEN is_far THEN log_density - ln(a * fraction)
                         ELSE ln(1 - exp(greatest(log_density, -700)) / (b * fraction)) END;
        step := (log_tail - ln(alpha)) * exp(least(log_tail - log_density, 700));
        log_f := log_f + greatest(-2, least(2, step));
        EXIT WHEN abs(step) < 1e-7::float8;
    END LOOP;
    RETURN exp(log_f);
END $$;

-- The value that an F(d1, d2) variable exceeds with chance alpha.
CREATE OR REPLACE FUNCTION madpca._f_quantile(alpha float8, d1 float8, d2 float8) RETURNS float8
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN madpca._invert_f_tail(alpha, d2 / 2, d1 / 2,
    madpca._log_gamma(d2 / 2) + madpca._log_gamma(d1 / 2) - madpca._log_gamma(d2 / 2 + d1 / 2));

-- For a new row from a normal distribution. n is NaN where it is unknown, as in a model from MADlib.
CREATE OR REPLACE FUNCTION madpca._t2_limit(n float8, ddof integer, k integer, alpha float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN n = 'NaN' THEN NULL
            WHEN k > 0 AND n >= k + 1
                THEN k * (n + 1) * (n - ddof) / (n * (n - k)) * madpca._f_quantile(alpha, k, least(n - k, 1e7))
            ELSE 'Infinity' END;

-- From a chi-squared variable with the same first three moments. The eigenvalues are those that were not kept.
CREATE OR REPLACE FUNCTION madpca._error_limit(eigenvalues float8[], alpha float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (
    SELECT eigenvalues[1] * (first + third / second * freedom * (madpca._f_quantile(alpha, freedom, 1e7) - 1))
    FROM (SELECT sum(e), sum(e * e), sum(e * e * e), sum(e * e) ^ 3 / sum(e * e * e) ^ 2
          FROM unnest(eigenvalues) AS eigenvalue,
              LATERAL (VALUES (madpca._flush(madpca._over(eigenvalue, eigenvalues[1])))) AS relative(e)
    ) AS sums(first, second, third, freedom));

-- The limits of T2 and of the squared reconstruction error, which share alpha between them. Views of version 0.1.0 call it.
CREATE OR REPLACE FUNCTION madpca._control_limits(
    n float8, ddof integer, eigenvalues float8[], n_components integer, alpha float8) RETURNS float8[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (
    SELECT ARRAY[
        madpca._t2_limit(n, ddof, cardinality(array_remove(eigenvalues[:n_components], 0::float8)), share),
        CASE WHEN 'NaN' = ANY (eigenvalues) THEN NULL  -- the limit needs the whole spectrum
             WHEN eigenvalues[n_components + 1] > 0 THEN madpca._error_limit(eigenvalues[n_components + 1:], share)
             -- With no variance left, only a row that leaves the model's space by more than rounding is an outlier.
             ELSE madpca._times(eigenvalues[1], 1e-10) END]
    FROM (VALUES (CASE WHEN eigenvalues[n_components + 1] > 0 THEN 1 - sqrt(1 - alpha) ELSE alpha END)) AS s(share));

-- The limits assume centred data, so without center they are NULL. Fractional weights say nothing of how many rows
-- there were.
CREATE OR REPLACE FUNCTION madpca._fit_limits(
    options jsonb, n float8, rows_used bigint, eigenvalues float8[], total_variance float8, k integer, alpha float8)
RETURNS float8[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN (options -> 'center')::boolean THEN madpca._control_limits(greatest(n, rows_used),
    (options -> 'ddof')::integer, madpca._with_rounding_left(eigenvalues, total_variance, k), k, alpha) END;
