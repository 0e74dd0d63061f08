-- How far down a spectrum can be trusted, given the rounding in the columns and in the products.

-- A model's options, as the rules for its spectrum need them.
CREATE OR REPLACE FUNCTION madpca._options_of(model madpca._models) RETURNS madpca._options
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options madpca._options := madpca._read_options(model.options);
BEGIN
    options.column_bits := model.column_bits;
    RETURN options;
END $$;

-- The tolerance of the solver "randomized" is that of its iteration, not of its products.
CREATE OR REPLACE FUNCTION madpca._has_single_products(model madpca._models) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (model).solver = 'covariance'
    AND coalesce(((model).options -> 'tolerance')::float8 > madpca._product_tolerance(false), false);

-- Whether an eigenvalue is no more than what the columns' types add by rounding each value to the nearest one
-- that they can hold. That is spacing^2 / 12 in each feature; few rows gather more of it into one direction.
CREATE OR REPLACE FUNCTION madpca._is_type_rounding(
    eigenvalue float8, vector float8[], spacing float8[], rows bigint) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part float8;
    total float8 := 0;
    squares float8 := 0;
BEGIN
    FOR j IN 1 .. cardinality(vector) LOOP
        part := madpca._times(abs(vector[j]), spacing[j]);
        total := total + part;
        squares := squares + madpca._times(part, part);
    END LOOP;
    RETURN sqrt(eigenvalue * 6) <= sqrt(squares) + madpca._over(total, sqrt(rows::float8));
END $$;

-- The most by which products in single precision can move an eigenvalue.
CREATE OR REPLACE FUNCTION madpca._single_error(scaling madpca._scaling) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT madpca._times(sum(madpca._times(std_dev / scale, std_dev / scale)),
                                  madpca._product_tolerance(true))
        FROM unnest((scaling).std_dev, (scaling).scale) AS f(std_dev, scale));

-- How many of the leading eigenvalues stand above that error. If only the zeros of constants are left, all do.
CREATE OR REPLACE FUNCTION madpca._resolved_count(eigenvalues float8[], scaling madpca._scaling)
RETURNS integer
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    error CONSTANT float8 := madpca._single_error(scaling);
    resolved CONSTANT integer := (SELECT count(*) FROM unnest(eigenvalues) AS e WHERE e > error);
BEGIN
    RETURN CASE WHEN resolved >= cardinality(array_remove(scaling.diagonal, 0::float8)) OR error = 0
                THEN cardinality(eigenvalues) ELSE resolved END;
END $$;

-- Whether the options ask for a certain number of components, so that those not resolved cannot pass as zeros.
CREATE OR REPLACE FUNCTION madpca._counts_components(options madpca._options) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN NOT (options).whiten AND num_nonnulls((options).n_components, (options).variance) > 0;

-- The eigenvalues from products in single precision, with zeros for those that cannot be told from zero.
-- Those that are left out keep their values while they add up to something, since the control limits need their sum.
CREATE OR REPLACE FUNCTION madpca._resolved_spectrum(
    eigenvalues float8[], scaling madpca._scaling, total float8, most integer, options madpca._options)
RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    resolved CONSTANT integer := madpca._resolved_count(eigenvalues, scaling);
    wanted CONSTANT integer := madpca._components_wanted(eigenvalues, total, most, options);
    reason CONSTANT text := format('the covariance was computed in single precision, which resolves only %s',
        madpca._counted(resolved, 'component'));
    advice CONSTANT text := 'For more, fit again from the rows, with single_precision set to false.';
BEGIN
    IF wanted > resolved THEN
        IF madpca._counts_components(options) THEN
            RAISE data_exception USING HINT = advice, MESSAGE = format('%s, not %s', reason, wanted);
        END IF;
        RAISE NOTICE '%; the others count as having no variance', reason USING HINT = advice;
    ELSIF wanted = resolved
        OR (SELECT sum(e) FROM unnest(eigenvalues[resolved + 1:]) AS e) > madpca._single_error(scaling) / 10
    THEN
        RETURN eigenvalues;
    END IF;
    RETURN eigenvalues[:resolved] || array_fill(0::float8, ARRAY[cardinality(eigenvalues) - resolved]);
END $$;

-- The eigenvalues for the control limits of k components. Where all the others count as zero, the next one stands
-- for their rounding, which ordinary rows do have. Views call it, so it names no other function of the schema.
CREATE OR REPLACE FUNCTION madpca._with_rounding_left(eigenvalues float8[], total float8, k integer)
RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rounding float8;
BEGIN
    IF eigenvalues[k + 1] = 0 THEN
        rounding := total - (SELECT sum(e) FROM unnest(eigenvalues) AS e);
        eigenvalues[k + 1] := CASE WHEN rounding * 1e11 > eigenvalues[1] THEN rounding ELSE 0 END;
    END IF;
    RETURN eigenvalues;
END $$;

-- Whether single precision was enough for every group: for the components that it keeps, and for the sum of the rest.
CREATE OR REPLACE FUNCTION madpca._is_resolved(
    model madpca._models, moments madpca._moments[], solutions float8[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options CONSTANT madpca._options := madpca._options_of(model);
    flat float8[];
    m madpca._moments;
    scaling madpca._scaling;
    eigenvalues float8[];
    wanted integer;
    width integer;
    at integer := 1;
BEGIN
    -- A caller who asks for single precision accepts zeros for what it cannot resolve.
    IF NOT madpca._has_single_products(model)
        OR options.single_precision AND NOT madpca._counts_components(options)
    THEN
        RETURN true;
    END IF;
    flat := solutions[:];
    FOREACH m IN ARRAY moments LOOP
        CONTINUE WHEN madpca._why_unfit(m, options) IS NOT NULL;
        width := cardinality(m.anchor);
        eigenvalues := madpca._part(flat, at, width);
        at := at + 1 + width * (1 + flat[at]::integer);
        scaling := madpca._scaling_of(m, options);
        wanted := madpca._components_wanted(eigenvalues, (SELECT sum(d) FROM unnest(scaling.diagonal) AS d),
            madpca._vectors_wanted(m, options), options);
        CONTINUE WHEN madpca._resolved_count(eigenvalues, scaling) = width;
        IF wanted > madpca._resolved_count(eigenvalues, scaling)
            OR (SELECT sum(e) FROM unnest(eigenvalues[wanted + 1:]) AS e) <= madpca._single_error(scaling)
        THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;
