-- fit, update and refit. Each plans, gets moments, makes a job, and has it solved and stored.
-- Python calls the same steps one by one, and solves in the client.
-- Plans are generic, since a custom plan holds copies of its parameters, and those hold every group.

-- The options that define a model, as opposed to how its rows were read.
CREATE OR REPLACE FUNCTION @extschema@._model_options(options @extschema@._options) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN jsonb_strip_nulls(to_jsonb(options))
        - '{features, exclude, method, solver, column_bits, memory_mb, solved_in_server, called, progress}'::text[];
END $$;

-- A plan for the solver "covariance". _plan_solver chooses among all three.
CREATE OR REPLACE FUNCTION @extschema@._plan_fit(source text, caller_path text, given jsonb, solved_in_server boolean)
RETURNS @extschema@._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plan CONSTANT @extschema@._plan := @extschema@._make_plan(
        source, caller_path, given || jsonb_build_object('solved_in_server', solved_in_server));
BEGIN
    PERFORM @extschema@._check_solvable((plan).source.width, plan.options, solved_in_server);
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._fit_job(
    name text, plan @extschema@._plan, moments @extschema@._moments[], replace boolean,
    solver text DEFAULT 'covariance') RETURNS @extschema@._job
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model @extschema@._models;
BEGIN
    model.model := name;
    model.source := (plan).source.name;
    model.columns := @extschema@._names((plan).source.features);
    model.column_types := ARRAY(SELECT type FROM unnest((plan).source.features));
    model.key_types := @extschema@._key_types((plan).source.groups);
    model.is_array := (plan).source.is_array;
    model.options := @extschema@._model_options(plan.options);
    model.method := plan.method;
    model.solver := solver;
    model.created_at := now();
    model.updated_at := now();
    RETURN ROW(@extschema@._with_accuracy_of(model, plan), moments, replace)::@extschema@._job;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._plan_update(
    name text, source text, caller_path text, given jsonb, solved_in_server boolean) RETURNS @extschema@._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    single_precision CONSTANT boolean := given ->> 'single_precision';
    model CONSTANT @extschema@._models := @extschema@._with_precision(@extschema@._find_model(name), single_precision);
    -- The new rows are as accurate as the model, unless the caller allows less.
    tolerance CONSTANT float8 := @extschema@._product_tolerance(
        single_precision IS TRUE OR @extschema@._has_single_products(model));
    plan @extschema@._plan;
BEGIN
    PERFORM @extschema@._check_can_write();
    PERFORM @extschema@._check_feeds_no_column(name, 'change');
    IF model.options ->> 'missing' = 'mean' THEN
        RAISE feature_not_supported USING HINT = 'Fit it again from all the rows.', MESSAGE = format(
            'model "%s" cannot be updated: new rows would change the means that filled its missing values', name);
    ELSIF model.solver IN ('gram', 'randomized') THEN
        PERFORM @extschema@._stored_moments(name);  -- which refuses, and better before the scan than after
    END IF;
    -- With one seed, every batch would give up the rows at the same places.
    given := given || jsonb_build_object('seed', (
        SELECT hashint8extended(sum(rows_used + rows_dropped)::bigint, (model.options ->> 'seed')::bigint)
        FROM @extschema@._fits f WHERE f.model = name));
    plan := @extschema@._plan_fit(source, caller_path, (model.options - 'n_components') || jsonb_strip_nulls(given)
        || jsonb_build_object('features', model.columns, 'tolerance', tolerance, 'called', 'update'),
        solved_in_server);
    PERFORM @extschema@._check_groups(plan, (SELECT count(*) FROM @extschema@._fits f WHERE f.model = name));
    plan.source := @extschema@._keyed_for_update(plan.source, model);
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._update_job(name text, plan @extschema@._plan, added @extschema@._moments[])
RETURNS @extschema@._job
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' AS $$
DECLARE
    source CONSTANT @extschema@._source := plan.source;
    may_differ CONSTANT text[] := '{n_components, seed, single_precision, tolerance}';
    model @extschema@._models;
    stored @extschema@._moments[];
BEGIN
    -- Only now, so that two updates scan at once and then merge one after the other.
    PERFORM @extschema@._lock_model(name);
    model := @extschema@._find_model(name);
    stored := @extschema@._stored_moments(name);
    IF model.columns <> @extschema@._names(source.features)
        OR model.options - may_differ <> @extschema@._model_options(plan.options) - may_differ
    THEN
        RAISE serialization_failure USING MESSAGE = format('model "%s" was replaced during the update', name);
    ELSIF model.is_array <> source.is_array OR source.groups = '{}' AND cardinality(stored[1].anchor) <> source.width
        THEN
        RAISE datatype_mismatch USING MESSAGE = format('model "%s" has %s, but column "%s" of %s is %s with %s',
            name, @extschema@._counted(cardinality(stored[1].anchor), 'feature'),
            source.features[1].name, source.name, source.features[1].type, source.width);
    END IF;
    model.solver := 'covariance';
    model.key_types := coalesce(model.key_types, @extschema@._key_types(source.groups));
    model.updated_at := now();
    model := @extschema@._with_accuracy_of(model, plan);
    stored := @extschema@._merge_groups(source, stored || added);
    PERFORM @extschema@._check_groups(plan, cardinality(stored));
    RETURN ROW(model, ARRAY(SELECT @extschema@._settled(m, source) FROM unnest(stored) AS m), true)::@extschema@._job;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._refit_job(
    name text, new_name text, given jsonb, replace boolean, solved_in_server boolean) RETURNS @extschema@._job
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model @extschema@._models := @extschema@._with_precision(
        @extschema@._find_model(name), (given ->> 'single_precision')::boolean);
    moments CONSTANT @extschema@._moments[] := @extschema@._stored_moments(name);
    changes CONSTANT jsonb := jsonb_strip_nulls(given);
    options @extschema@._options;
BEGIN
    -- Either way of choosing the components sets aside the old choice.
    IF changes ?| '{n_components, variance}' THEN
        model.options := model.options - '{n_components, variance}'::text[];
    END IF;
    options := @extschema@._read_options(model.options || changes || '{"called": "refit"}');
    PERFORM @extschema@._check_solvable((SELECT max(cardinality(anchor)) FROM unnest(moments)), options,
        solved_in_server);
    model.model := new_name;
    model.options := @extschema@._model_options(options);
    model.solver := 'covariance';
    model.created_at := now();
    model.updated_at := now();
    RETURN ROW(model, moments, replace)::@extschema@._job;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._job_problems(job @extschema@._job) RETURNS float8[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@._problems(job.moments, @extschema@._options_of(job.model));
END $$;

-- Stores the model, or returns its fits if it has no name.
-- The products of a wide one come apart from its job, to save copies.
CREATE OR REPLACE FUNCTION @extschema@._finish(job @extschema@._job, solutions float8[], products float8[] DEFAULT NULL)
RETURNS @extschema@._fits[]
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' AS $$
DECLARE
    fits CONSTANT @extschema@._fits[] := @extschema@._make_fits(job.model, job.moments, solutions);
BEGIN
    -- Once for a new model, not at each update.
    IF (job).model.created_at = (job).model.updated_at AND (job).model.options -> 'scale' = 'false' THEN
        PERFORM @extschema@._report_dominant(job.model, fits);
    END IF;
    IF (job).model.model IS NOT NULL THEN
        PERFORM @extschema@._store(job.model, fits, job.replace);
    END IF;
    IF (job).model.model IS NOT NULL AND products IS NOT NULL THEN
        UPDATE @extschema@._fits f SET products = _finish.products WHERE f.model = (job).model.model;
    END IF;
    RETURN CASE WHEN (job).model.model IS NULL THEN fits END;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._solve_and_store(
    job @extschema@._job, solutions float8[] DEFAULT NULL, products float8[] DEFAULT NULL)
RETURNS SETOF @extschema@.variance
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan SET work_mem = '4MB' AS $$
BEGIN
    PERFORM @extschema@._finish(
        job, coalesce(solutions, @extschema@._solve(@extschema@._job_problems(job))), products);
    RETURN QUERY SELECT * FROM @extschema@.variance v WHERE v.model = (job).model.model ORDER BY group_key, component;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._solve_plan(name text, plan @extschema@._plan, replace boolean)
RETURNS @extschema@._solved
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    job @extschema@._job;
BEGIN
    IF (plan).options.solver <> 'covariance' OR @extschema@._keeps_bytes(plan) THEN
        RETURN @extschema@._solve_wide(name, plan, replace);
    END IF;
    job := @extschema@._fit_job(name, plan, @extschema@._compute_moments(plan), replace);
    RETURN ROW(job, @extschema@._solve(@extschema@._job_problems(job)), NULL)::@extschema@._solved;
END $$;

CREATE OR REPLACE FUNCTION @extschema@.fit(
    model text, source text, features text[] DEFAULT NULL, exclude text[] DEFAULT NULL,
    n_components integer DEFAULT NULL, variance float8 DEFAULT NULL,
    center boolean DEFAULT true, scale boolean DEFAULT false, whiten boolean DEFAULT false, ddof integer DEFAULT 1,
    missing text DEFAULT NULL, group_by text[] DEFAULT NULL, weights text DEFAULT NULL,
    sample float8 DEFAULT NULL, seed bigint DEFAULT NULL, method text DEFAULT 'auto',
    memory_mb integer DEFAULT 1024, replace boolean DEFAULT false,
    solver text DEFAULT 'auto', extra_passes integer DEFAULT NULL, single_precision boolean DEFAULT NULL)
RETURNS SETOF @extschema@.variance
LANGUAGE plpgsql VOLATILE SET extra_float_digits = 3 SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    plan pg_catalog.record;
    solved pg_catalog.record;
BEGIN
    PERFORM @extschema@._check_name_free(model, replace);
    plan := @extschema@._plan_solver(source, @extschema@._caller_path(), pg_catalog.jsonb_build_object(
        'features', features, 'exclude', exclude, 'n_components', n_components, 'variance', variance,
        'center', center, 'scale', scale, 'whiten', whiten, 'ddof', ddof, 'missing', missing, 'group_by', group_by,
        'weights', weights, 'sample', sample, 'seed', seed, 'method', method, 'memory_mb', memory_mb,
        'solver', solver, 'extra_passes', extra_passes, 'single_precision', single_precision), true);
    solved := @extschema@._solve_plan(model, plan, replace);
    IF NOT @extschema@._is_resolved((solved).job.model, (solved).job.moments, solved.solutions) THEN
        solved := @extschema@._solve_plan(model, @extschema@._plan_in_double(plan), replace);
    END IF;
    RETURN QUERY SELECT * FROM @extschema@._solve_and_store(solved.job, solved.solutions, solved.products);
END $$;
COMMENT ON FUNCTION @extschema@.fit IS
    'Finds the principal components of a table or view, stores them as a model, and returns its rows of variance.';

CREATE OR REPLACE FUNCTION @extschema@.update(
    model text, source text, method text DEFAULT 'auto', memory_mb integer DEFAULT 1024,
    single_precision boolean DEFAULT NULL)
RETURNS SETOF @extschema@.variance
LANGUAGE plpgsql VOLATILE SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    plan CONSTANT pg_catalog.record := @extschema@._plan_update(model, source, @extschema@._caller_path(),
        pg_catalog.jsonb_build_object('method', method, 'memory_mb', memory_mb, 'single_precision', single_precision),
        true);
    job CONSTANT pg_catalog.record := @extschema@._update_job(model, plan, @extschema@._compute_moments(plan));
BEGIN
    RETURN QUERY SELECT * FROM @extschema@._solve_and_store(job);
END $$;
COMMENT ON FUNCTION @extschema@.update IS
    'Merges new rows into a model without reading the old ones. The result equals a fit on all the rows.';

CREATE OR REPLACE FUNCTION @extschema@.refit(
    model text, new_model text, n_components integer DEFAULT NULL, variance float8 DEFAULT NULL,
    center boolean DEFAULT NULL, scale boolean DEFAULT NULL, whiten boolean DEFAULT NULL, replace boolean DEFAULT false,
    single_precision boolean DEFAULT NULL)
RETURNS SETOF @extschema@.variance
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM @extschema@._lock_model(new_model);
    PERFORM @extschema@._check_name_free(new_model, replace);
    RETURN QUERY SELECT * FROM @extschema@._solve_and_store(@extschema@._refit_job(model, new_model, jsonb_build_object(
        'n_components', n_components, 'variance', variance, 'center', center, 'scale', scale, 'whiten', whiten,
        'single_precision', single_precision), replace, true));
END $$;
COMMENT ON FUNCTION @extschema@.refit IS
    'Makes a model from another one''s stored moments, with no scan. Options not given stay as they were.';
