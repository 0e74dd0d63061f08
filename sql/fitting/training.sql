-- fit, update and refit. Each plans, gets moments, makes a job, and has it solved and stored.
-- Python calls the same steps one by one, and solves in the client.
-- Plans are generic, since a custom plan holds copies of its parameters, and those hold every group.

-- A plan for the solver "covariance". _plan_solver chooses among all three.
CREATE OR REPLACE FUNCTION madpca._plan_fit(source text, caller_path text, given jsonb, solved_in_server boolean)
RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plan CONSTANT madpca._plan := madpca._make_plan(
        source, caller_path, given || jsonb_build_object('solved_in_server', solved_in_server));
BEGIN
    PERFORM madpca._check_solvable((plan).source.width, plan.options, solved_in_server);
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION madpca._fit_job(
    name text, plan madpca._plan, moments madpca._moments[], replace boolean,
    solver text DEFAULT 'covariance') RETURNS madpca._job
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model madpca._models;
BEGIN
    model.model := name;
    model.source := (plan).source.name;
    model.columns := madpca._names((plan).source.features);
    model.column_types := ARRAY(SELECT type FROM unnest((plan).source.features));
    model.key_types := madpca._key_types((plan).source.groups);
    model.is_array := (plan).source.is_array;
    model.options := madpca._model_options(plan.options);
    model.method := plan.method;
    model.solver := solver;
    model.created_at := now();
    model.updated_at := now();
    RETURN ROW(madpca._with_accuracy_of(model, plan), moments, replace)::madpca._job;
END $$;

CREATE OR REPLACE FUNCTION madpca._plan_update(
    name text, source text, caller_path text, given jsonb, solved_in_server boolean) RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    single_precision CONSTANT boolean := given ->> 'single_precision';
    model CONSTANT madpca._models := madpca._with_precision(madpca._find_model(name), single_precision);
    -- The new rows are as accurate as the model, unless the caller allows less.
    tolerance CONSTANT float8 := madpca._product_tolerance(
        single_precision IS TRUE OR madpca._has_single_products(model));
    plan madpca._plan;
BEGIN
    PERFORM madpca._check_can_write();
    PERFORM madpca._check_feeds_no_column(name, 'change');
    IF model.options ->> 'missing' = 'mean' THEN
        RAISE feature_not_supported USING HINT = 'Fit it again from all the rows.', MESSAGE = format(
            'model "%s" cannot be updated: new rows would change the means that filled its missing values', name);
    ELSIF model.solver IN ('gram', 'randomized') THEN
        PERFORM madpca._stored_moments(name);  -- which refuses, and better before the scan than after
    END IF;
    -- With one seed, every batch would give up the rows at the same places.
    given := given || jsonb_build_object('seed', (
        SELECT hashint8extended(sum(rows_used + rows_dropped)::bigint, (model.options ->> 'seed')::bigint)
        FROM madpca._fits f WHERE f.model = name));
    plan := madpca._plan_fit(source, caller_path, (model.options - 'n_components') || jsonb_strip_nulls(given)
        || jsonb_build_object('features', model.columns, 'tolerance', tolerance, 'called', 'update'),
        solved_in_server);
    PERFORM madpca._check_groups(plan, (SELECT count(*) FROM madpca._fits f WHERE f.model = name));
    plan.source := madpca._keyed_for_update(plan.source, model);
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION madpca._update_job(name text, plan madpca._plan, added madpca._moments[])
RETURNS madpca._job
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    may_differ CONSTANT text[] := '{n_components, seed, single_precision, tolerance}';
    model madpca._models;
    stored madpca._moments[];
BEGIN
    -- Only now, so that two updates scan at once and then merge one after the other.
    PERFORM madpca._lock_model(name);
    model := madpca._find_model(name);
    stored := madpca._stored_moments(name);
    IF model.columns <> madpca._names(source.features)
        OR model.options - may_differ <> madpca._model_options(plan.options) - may_differ
    THEN
        RAISE serialization_failure USING MESSAGE = format('model "%s" was replaced during the update', name);
    ELSIF model.is_array <> source.is_array OR source.groups = '{}' AND cardinality(stored[1].anchor) <> source.width
        THEN
        RAISE datatype_mismatch USING MESSAGE = format('model "%s" has %s, but column "%s" of %s is %s with %s',
            name, madpca._counted(cardinality(stored[1].anchor), 'feature'),
            source.features[1].name, source.name, source.features[1].type, source.width);
    END IF;
    model.solver := 'covariance';
    model.key_types := coalesce(model.key_types, madpca._key_types(source.groups));
    model.updated_at := now();
    model := madpca._with_accuracy_of(model, plan);
    stored := madpca._merge_groups(source, stored || added);
    PERFORM madpca._check_groups(plan, cardinality(stored));
    RETURN ROW(model, ARRAY(SELECT madpca._settled(m, source) FROM unnest(stored) AS m), true)::madpca._job;
END $$;

CREATE OR REPLACE FUNCTION madpca._refit_job(
    name text, new_name text, given jsonb, replace boolean, solved_in_server boolean) RETURNS madpca._job
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model madpca._models := madpca._with_precision(
        madpca._find_model(name), (given ->> 'single_precision')::boolean);
    moments CONSTANT madpca._moments[] := madpca._stored_moments(name);
    changes CONSTANT jsonb := jsonb_strip_nulls(given);
    options madpca._options;
BEGIN
    -- Either way of choosing the components sets aside the old choice.
    IF changes ?| '{n_components, variance}' THEN
        model.options := model.options - '{n_components, variance}'::text[];
    END IF;
    options := madpca._read_options(model.options || changes || '{"called": "refit"}');
    PERFORM madpca._check_solvable((SELECT max(cardinality(anchor)) FROM unnest(moments)), options,
        solved_in_server);
    model.model := new_name;
    model.options := madpca._model_options(options);
    model.solver := 'covariance';
    model.created_at := now();
    model.updated_at := now();
    RETURN ROW(model, moments, replace)::madpca._job;
END $$;

CREATE OR REPLACE FUNCTION madpca._job_problems(job madpca._job) RETURNS float8[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN madpca._problems(job.moments, madpca._options_of(job.model));
END $$;

-- Stores the model, or returns its fits if it has no name.
-- The products of a wide one come apart from its job, to save copies.
CREATE OR REPLACE FUNCTION madpca._finish(job madpca._job, solutions float8[], products float8[] DEFAULT NULL)
RETURNS madpca._fits[]
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' AS $$
DECLARE
    fits CONSTANT madpca._fits[] := madpca._make_fits(job.model, job.moments, solutions);
BEGIN
    -- Once for a new model, not at each update.
    IF (job).model.created_at = (job).model.updated_at AND (job).model.options -> 'scale' = 'false' THEN
        PERFORM madpca._report_dominant(job.model, fits);
    END IF;
    IF (job).model.model IS NOT NULL THEN
        PERFORM madpca._publish(job.model, fits, job.replace);
    END IF;
    IF (job).model.model IS NOT NULL AND products IS NOT NULL THEN
        UPDATE madpca._fits f SET products = _finish.products WHERE f.model = (job).model.model;
    END IF;
    RETURN CASE WHEN (job).model.model IS NULL THEN fits END;
END $$;

CREATE OR REPLACE FUNCTION madpca._solve_and_store(
    job madpca._job, solutions float8[] DEFAULT NULL, products float8[] DEFAULT NULL)
RETURNS SETOF madpca.variance
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan SET work_mem = '4MB' AS $$
BEGIN
    PERFORM madpca._finish(
        job, coalesce(solutions, madpca._solve(madpca._job_problems(job))), products);
    RETURN QUERY SELECT * FROM madpca.variance v WHERE v.model = (job).model.model ORDER BY group_key, component;
END $$;

CREATE OR REPLACE FUNCTION madpca._solve_plan(name text, plan madpca._plan, replace boolean)
RETURNS madpca._solved
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    job madpca._job;
BEGIN
    IF (plan).options.solver <> 'covariance' OR madpca._keeps_bytes(plan) THEN
        RETURN madpca._solve_wide(name, plan, replace);
    END IF;
    job := madpca._fit_job(name, plan, madpca._compute_moments(plan), replace);
    RETURN ROW(job, madpca._solve(madpca._job_problems(job)), NULL)::madpca._solved;
END $$;
