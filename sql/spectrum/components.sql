-- The rules that hold whoever solved the eigenproblem: what counts as zero, signs, and how many to keep.

-- +1 or -1, whichever makes the largest entry positive. Among entries that tie within rounding, the first.
CREATE OR REPLACE FUNCTION madpca._sign_of(vector float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    entry float8;
    largest float8 := 0;
BEGIN
    FOREACH entry IN ARRAY vector LOOP
        largest := greatest(largest, pg_catalog.abs(entry));
    END LOOP;
    FOREACH entry IN ARRAY vector LOOP
        EXIT WHEN pg_catalog.abs(entry) >= largest * 0.99999999::float8;
    END LOOP;
    RETURN pg_catalog.sign(entry);
END $$;

-- Whether an eigenvalue is no more than the rounding in the entries that its vector combines.
CREATE OR REPLACE FUNCTION madpca._is_rounding(
    eigenvalue float8, vector float8[], scaling madpca._scaling, total float8) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    size float8 := 0;
BEGIN
    IF eigenvalue <= 0 OR NOT scaling.is_graded AND eigenvalue <= madpca._over(total, 1e14) THEN
        RETURN true;
    END IF;
    FOR j IN 1 .. cardinality(vector) LOOP
        size := size + madpca._times(abs(vector[j]), sqrt(scaling.diagonal[j]));
    END LOOP;
    RETURN sqrt(eigenvalue) <= size * 3e-7;
END $$;

-- How many components the options ask for, whether or not they all have variance.
CREATE OR REPLACE FUNCTION madpca._components_wanted(
    eigenvalues float8[], total float8, most integer, options madpca._options) RETURNS integer
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reached float8 := 0;
BEGIN
    -- A share of 1 means every component that has any variance, however little.
    FOR k IN 1 .. CASE WHEN options.variance < 1 THEN most ELSE 0 END LOOP
        reached := reached + eigenvalues[k];
        IF reached >= total * (options.variance - 1e-12) THEN
            RETURN k;
        END IF;
    END LOOP;
    RETURN most;
END $$;

-- One group's row of _fits. Its solution starts at solutions[at], and is too large to copy.
-- Without a solution it holds only the moments.
CREATE OR REPLACE FUNCTION madpca._make_fit(
    m madpca._moments, options madpca._options, solutions float8[], at integer, in_single boolean)
RETURNS madpca._fits
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := cardinality(m.anchor);
    count CONSTANT integer := solutions[at];
    eigenvalues float8[];
    fit madpca._fits;
    scaling madpca._scaling;
    most CONSTANT integer := madpca._vectors_wanted(m, options);
    total float8 := 0;
    coarsest float8 := 0;
    is_zero boolean;
    real_ones integer[] := '{}';
    zero_ones integer[] := '{}';
    spectrum float8[] := '{}';
    components float8[];
    vector float8[];
    sign float8;
    c integer;
BEGIN
    fit := ROW(NULL, NULL, m.group_key, m.n, m.rows_used, m.rows_dropped, m.anchor, m.shift,
               CASE WHEN NOT m.is_diagonal THEN m.products END, 0, NULL, NULL, NULL, NULL, NULL, NULL);
    IF solutions IS NULL THEN
        RETURN fit;
    END IF;
    eigenvalues := madpca._part(solutions, at, width);
    scaling := madpca._scaling_of(m, options);
    FOR j IN 1 .. width LOOP
        total := total + scaling.diagonal[j];
        coarsest := greatest(coarsest, scaling.spacing[j]);
    END LOOP;
    IF in_single THEN
        eigenvalues := madpca._resolved_spectrum(eigenvalues, scaling, total, most, options);
    END IF;

    -- The rounding of large features can exceed a real eigenvalue of small ones, so zeros go to the back.
    FOR i IN 1 .. count LOOP
        is_zero := eigenvalues[i] <= madpca._over(total, 1e8)
            AND madpca._is_rounding(
                eigenvalues[i], madpca._part(solutions, at + i * width, width), scaling, total);
        IF NOT is_zero AND sqrt(eigenvalues[i]) <= coarsest * sqrt(1 + width / m.rows_used::float8) THEN
            is_zero := madpca._is_type_rounding(
                eigenvalues[i], madpca._part(solutions, at + i * width, width), scaling.spacing, m.rows_used);
        END IF;
        IF is_zero THEN
            zero_ones := zero_ones || i;
        ELSE
            real_ones := real_ones || i;
            spectrum := spectrum || eigenvalues[i];
        END IF;
    END LOOP;
    FOR i IN cardinality(real_ones) + 1 .. width LOOP
        spectrum[i] := CASE WHEN zero_ones = '{}' AND eigenvalues[i] > madpca._over(total, 1e14)
                            THEN eigenvalues[i] ELSE 0 END;
    END LOOP;

    fit.n_components := least(madpca._components_wanted(spectrum, total, most, options), CASE
        WHEN options.whiten THEN array_position(spectrum, 0::float8) - 1
        WHEN options.variance IS NOT NULL AND 0 = ANY (spectrum)
            THEN greatest(array_position(spectrum, 0::float8) - 1, 1) END);
    components := array_fill(0::float8, ARRAY[fit.n_components, width]);
    real_ones := real_ones || zero_ones;
    FOR k IN 1 .. fit.n_components LOOP
        c := real_ones[k];
        vector := madpca._part(solutions, at + c * width, width);
        sign := madpca._sign_of(vector);
        FOR j IN 1 .. width LOOP
            components[k][j] := madpca._flush(sign * vector[j]);
        END LOOP;
    END LOOP;
    fit.std_dev := scaling.std_dev;
    fit.scale := scaling.scale;
    fit.diagonal := scaling.diagonal;
    fit.total_variance := total;
    fit.eigenvalues := spectrum;
    fit.components := components;
    components := NULL;  -- frees them before the result is copied
    RETURN fit;
END $$;

CREATE OR REPLACE FUNCTION madpca._report_constants(fits madpca._fits[], features text[]) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    constants CONSTANT text[] := ARRAY(
        SELECT features[j] FROM unnest(fits) AS f, unnest(array_positions(f.std_dev, 0::float8)) AS j
        GROUP BY j ORDER BY j);
BEGIN
    IF constants <> '{}' THEN
        RAISE NOTICE 'constant%, so not scaled: %',
            CASE WHEN cardinality(fits) > 1 THEN ' within a group' ELSE '' END, madpca._list(constants);
    END IF;
END $$;

-- Such a feature is the first component all by itself, which is mostly an accident of its unit.
CREATE OR REPLACE FUNCTION madpca._report_dominant(model madpca._models, fits madpca._fits[])
RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fit madpca._fits;
    variance float8;
    largest float8;
BEGIN
    FOR i IN 1 .. cardinality(fits) LOOP  -- FOREACH would copy the array
        fit := fits[i];
        CONTINUE WHEN fit.n_components = 0 OR cardinality(array_remove(fit.std_dev, 0::float8)) < 2;
        largest := 0;
        FOREACH variance IN ARRAY fit.diagonal LOOP
            largest := greatest(largest, variance);
        END LOOP;
        IF largest / fit.total_variance >= (CASE cardinality(fit.diagonal) WHEN 2 THEN 0.98 ELSE 0.9 END) THEN
            RAISE NOTICE USING HINT = 'If the features have different units, set scale.', MESSAGE = format(
                '"%s" alone has %s%% of the variance%s',
                (madpca._feature_names(model.columns, model.is_array, cardinality(fit.diagonal)))[
                    array_position(fit.diagonal, largest)],
                least(round((largest / fit.total_variance * 100)::numeric, 1), 99.9),
                ' in group ' || nullif(fit.group_key, '{}')::text);
            RETURN;
        END IF;
    END LOOP;
END $$;

-- A row of _fits per group, from the solutions of _problems(moments, options).
CREATE OR REPLACE FUNCTION madpca._make_fits(
    model madpca._models, moments madpca._moments[], solutions float8[]) RETURNS madpca._fits[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options CONSTANT madpca._options := madpca._options_of(model);
    in_single CONSTANT boolean := madpca._has_single_products(model);
    fits madpca._fits[] := '{}';
    reasons text[] := '{}';
    fit madpca._fits;
    m madpca._moments;
    reason text;
    widest integer := 0;
    width integer;
    at integer := 1;
BEGIN
    FOR i IN 1 .. cardinality(moments) LOOP  -- FOREACH would copy the array
        m := moments[i];
        reason := madpca._why_unfit(m, options);
        IF reason IS NULL THEN
            width := cardinality(m.anchor);
            widest := greatest(widest, width);
            fit := madpca._make_fit(m, options, solutions, at, in_single);
            at := at + 1 + width * (1 + solutions[at]::integer);
            reason := CASE WHEN fit.n_components = 0 THEN 'it has no variance to whiten' END;
        ELSE
            fit := madpca._make_fit(m, options, NULL, NULL, in_single);
        END IF;
        fit.model := model.model;
        fit.group_number := cardinality(fits) + 1;
        fits := fits || fit;
        reasons := reasons || reason;
    END LOOP;
    fit := NULL;  -- as these two are large, free them before the result is copied
    m := NULL;
    PERFORM madpca._report_skipped(model.source, moments, reasons);
    IF options.scale THEN
        PERFORM madpca._report_constants(fits, madpca._feature_names(model.columns, model.is_array, widest));
    END IF;
    RETURN fits;
END $$;
