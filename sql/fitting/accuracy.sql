-- The accuracy that a model records, and the choice between single and double precision.

-- Whether the plan takes any products in single precision. The servers of a sharded table choose their own methods.
CREATE OR REPLACE FUNCTION madpca._in_single(plan madpca._plan) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(madpca._folds_in_single(plan) OR madpca._block_product(plan) = 'inner_product' AND (
        plan.method = 'blocks' OR (plan).source.engine IS NOT NULL AND (plan).options.method IN ('auto', 'blocks')),
        false);
END $$;

-- The plan for reading the rows again, after single precision proved too coarse. A sample keeps its seed.
CREATE OR REPLACE FUNCTION madpca._plan_in_double(plan madpca._plan) RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options madpca._options := plan.options;
BEGIN
    RAISE NOTICE 'single precision cannot resolve the smallest components of %, so its rows are read again',
        (plan).source.name USING HINT = 'To save that time, keep fewer components, or keep all and set '
            'single_precision to true, which counts the smallest as having no variance.';
    options.tolerance := madpca._product_tolerance(false);
    plan.options := options;
    RETURN madpca._plan_moments(plan);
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
    IF model.solver <> 'randomized' THEN  -- which knows its accuracy only at its end
        model.options := model.options || jsonb_build_object('tolerance', madpca._product_tolerance(
            madpca._has_single_products(model) OR model.solver = 'covariance' AND madpca._in_single(plan)));
    END IF;
    RETURN madpca._with_precision(model, (plan).options.single_precision);
END $$;
