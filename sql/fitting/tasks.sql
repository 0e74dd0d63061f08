-- What differs among fit, update and refit: the model that each makes, and the moments that it starts from.

CREATE OR REPLACE FUNCTION madpca._new_model(name text, plan madpca._plan, solver text) RETURNS madpca._models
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
    model.method := (plan).kernel.method;
    model.solver := solver;
    model.created_at := now();
    model.updated_at := now();
    RETURN madpca._with_accuracy_of(model, plan);
END $$;

CREATE OR REPLACE FUNCTION madpca._plan_update(name text, source text, caller_path text, given jsonb)
RETURNS madpca._plan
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
    ELSIF model.solver IN (SELECT stored_as FROM madpca._solvers() WHERE is_wide) THEN
        PERFORM madpca._stored_moments(name);  -- which refuses, and better before the scan than after
    END IF;
    -- With one seed, every batch would give up the rows at the same places.
    given := given || jsonb_build_object('seed', (
        SELECT hashint8extended(sum(rows_used + rows_dropped)::bigint, (model.options ->> 'seed')::bigint)
        FROM madpca._fits f WHERE f.model = name));
    plan := madpca._make_plan(source, caller_path, (model.options - 'n_components') || jsonb_strip_nulls(given)
        || jsonb_build_object('features', model.columns, 'tolerance', tolerance), solves => true);
    PERFORM madpca._check_groups(plan, (SELECT count(*) FROM madpca._fits f WHERE f.model = name));
    plan.source := madpca._keyed_for_update(plan.source, model);
    RETURN plan;
END $$;

-- The lock comes only now, so that two updates scan at once and then merge one after the other.
CREATE OR REPLACE FUNCTION madpca._updated_model(name text, plan madpca._plan, solver text) RETURNS madpca._models
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    may_differ CONSTANT text[] := '{n_components, seed, single_precision, tolerance}';
    model madpca._models;
    width integer;
BEGIN
    PERFORM madpca._lock_model(name);
    model := madpca._find_model(name);
    width := (SELECT cardinality(mean) FROM madpca._fits f WHERE f.model = name ORDER BY group_number LIMIT 1);
    IF model.columns <> madpca._names(source.features)
        OR model.options - may_differ <> madpca._model_options(plan.options) - may_differ
    THEN
        RAISE serialization_failure USING MESSAGE = format('model "%s" was replaced during the update', name);
    ELSIF model.is_array <> source.is_array OR source.groups = '{}' AND width <> source.width THEN
        RAISE datatype_mismatch USING MESSAGE = format('model "%s" has %s, but column "%s" of %s is %s with %s',
            name, madpca._counted(width, 'feature'),
            source.features[1].name, source.name, source.features[1].type, source.width);
    END IF;
    model.solver := solver;
    model.key_types := coalesce(model.key_types, madpca._key_types(source.groups));
    model.updated_at := now();
    RETURN madpca._with_accuracy_of(model, plan);
END $$;

CREATE OR REPLACE FUNCTION madpca._updated_moments(name text, plan madpca._plan, added madpca._moments[])
RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' AS $$
DECLARE
    merged CONSTANT madpca._moments[] := madpca._merge_groups(plan.source, madpca._stored_moments(name) || added);
BEGIN
    PERFORM madpca._check_groups(plan, cardinality(merged));
    RETURN ARRAY(SELECT madpca._settled(m, plan.source) FROM unnest(merged) AS m);
END $$;

CREATE OR REPLACE FUNCTION madpca._refitted_model(job madpca._job, solver text) RETURNS madpca._models
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changes CONSTANT jsonb := jsonb_strip_nulls(job.given);
    model madpca._models := madpca._with_precision(
        madpca._find_model(job.source), (changes ->> 'single_precision')::boolean);
    options madpca._options;
BEGIN
    -- Either way of choosing the components sets aside the old choice.
    IF changes ?| '{n_components, variance}' THEN
        model.options := model.options - '{n_components, variance}'::text[];
    END IF;
    options := madpca._read_options(model.options || changes);
    PERFORM madpca._check_solvable(
        (SELECT max(cardinality(mean)) FROM madpca._fits f WHERE f.model = job.source), options,
        options.solved_in_server);
    model.model := job.name;
    model.options := madpca._model_options(options);
    model.solver := solver;
    model.created_at := now();
    model.updated_at := now();
    RETURN model;
END $$;
