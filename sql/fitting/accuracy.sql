-- The accuracy that a model records, and the choice between single and double precision.

-- The plan for reading the rows again, after single precision proved too coarse. A sample keeps its seed.
CREATE OR REPLACE FUNCTION madpca._plan_in_double(plan madpca._plan, solver madpca._solver) RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE NOTICE 'single precision cannot resolve the smallest components of %, so its rows are read again',
        (plan).source.name USING HINT = 'To save that time, keep fewer components, or keep all and set '
            'single_precision to true, which counts the smallest as having no variance.';
    plan.options.tolerance := madpca._product_tolerance(false);
    RETURN madpca._prepared(plan, solver);
END $$;

-- The model with single_precision as update or refit was given it. Digits that are lost cannot be had back.
CREATE OR REPLACE FUNCTION madpca._with_precision(model madpca._models, single_precision boolean)
RETURNS madpca._models
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    model.options := model.options || jsonb_strip_nulls(jsonb_build_object('single_precision', single_precision));
    IF model.options -> 'single_precision' = 'false' AND madpca._has_single_products(model) THEN
        RAISE feature_not_supported USING HINT = 'Fit it again from the rows, with single_precision set to false.',
            MESSAGE = format('single_precision cannot be false: model "%s" was computed in single precision',
                             model.model);
    END IF;
    RETURN model;
END $$;

-- The model once it also holds the plan's rows: as accurate as the worse of the two.
CREATE OR REPLACE FUNCTION madpca._with_accuracy_of(model madpca._models, plan madpca._plan)
RETURNS madpca._models
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    model.column_bits := ARRAY(
        SELECT least(known, added)
        FROM unnest(model.column_bits, madpca._column_bits(plan.source)) AS b(known, added));
    model.options := model.options || jsonb_build_object('tolerance', madpca._product_tolerance(
        madpca._has_single_products(model) OR (plan).kernel.in_single));
    RETURN madpca._with_precision(model, (plan).options.single_precision);
END $$;

-- The model with the tolerance that an iteration reached. Falling short is an error, unless the user set the passes.
CREATE OR REPLACE FUNCTION madpca._with_tolerance(
    model madpca._models, plan madpca._plan, reached float8, passes integer) RETURNS madpca._models
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    outcome CONSTANT text := format('after %s passes the eigenvalues of %s have a relative error of up to %s, not %s',
        passes, model.source, trim(to_char(reached, '9.9EEEE')), madpca._tolerance());
BEGIN
    IF reached > (plan).options.tolerance THEN
        RAISE data_exception USING MESSAGE = format('the solver %s did not converge: %s', model.solver, outcome), HINT =
            'Set scale if the features differ greatly in size, or ask for fewer components. Leave extra_passes out to '
            'allow more passes, or give it with solver set to randomized to accept an approximation.';
    ELSIF reached > madpca._tolerance() THEN
        RAISE NOTICE '%', outcome USING HINT = 'Leave extra_passes out to iterate until they are accurate.';
    END IF;
    model.options := model.options || jsonb_build_object('tolerance', reached);
    RETURN model;
END $$;
