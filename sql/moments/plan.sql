-- Choosing the method, and refusing early what cannot work.

CREATE OR REPLACE FUNCTION @extschema@._estimate_rows(source @extschema@._source, select_list text) RETURNS float8
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@._explain(source.caller_path, format('SELECT %s FROM %s t', select_list, source.name))
        ->> 'Plan Rows';
END $$;

-- Results travel in one array, and PostgreSQL caps a value at 1 GB.
CREATE OR REPLACE FUNCTION @extschema@._allowed_mb(options @extschema@._options) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN least((options).memory_mb, 4096);

-- Why the covariance matrices do not fit in memory, or NULL if they do.
CREATE OR REPLACE FUNCTION @extschema@._why_too_large(plan @extschema@._plan) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Triangles of products in flight, and the square matrices of the solver.
    mb_per_group CONSTANT float8 := 40 * ((plan).source.width + 4) ^ 2 / 2 ^ 20;
    allowed_mb CONSTANT float8 := @extschema@._allowed_mb(plan.options);
    group_count float8 := 1;
BEGIN
    -- The estimate of the groups is too rough to refuse on, so count them when it matters.
    IF mb_per_group <= allowed_mb AND plan.group_count * mb_per_group > allowed_mb THEN
        SELECT q.n INTO group_count FROM @extschema@._query((plan).source.caller_path, format(
            'SELECT pg_catalog.count(*) FROM (SELECT DISTINCT %s FROM %s t) g',
            (SELECT string_agg(key_sql, ', ') FROM unnest((plan).source.groups)), (plan).source.name)) AS q(n bigint);
    END IF;
    RETURN CASE WHEN group_count * mb_per_group > allowed_mb THEN format(
        '%s with %s features need about %s MB, but %s MB are allowed',
        CASE WHEN group_count > 1 THEN group_count || ' groups' ELSE 'the moments of a table' END,
        (plan).source.width, ceil(group_count * mb_per_group), allowed_mb) END;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._check_memory(plan @extschema@._plan) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reason CONSTANT text := @extschema@._why_too_large(plan);
BEGIN
    IF reason IS NOT NULL THEN
        RAISE program_limit_exceeded USING MESSAGE = reason,
            HINT = 'Raise memory_mb (up to 4096 counts here), or use fewer features or groups. '
                   'In fit, the solvers gram and randomized need no covariance matrix.';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._check_method(name text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    advice text;
BEGIN
    SELECT how_to_enable INTO advice FROM @extschema@.methods() WHERE method = name AND NOT available;
    IF FOUND THEN
        RAISE feature_not_supported USING HINT = advice,
            MESSAGE = format('method "%s" is not available in this installation', name);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._choose_method(plan @extschema@._plan) RETURNS @extschema@._plan
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    long_run_seconds CONSTANT float8 := 5;
    advice text;
BEGIN
    plan.method := (plan).options.method;
    IF plan.method = 'auto' THEN
        SELECT method INTO plan.method FROM @extschema@.methods() WHERE available
        ORDER BY @extschema@._seconds(plan, method) LIMIT 1;
    ELSE
        PERFORM @extschema@._check_method(plan.method);
    END IF;
    -- Without cube, blocks has only single precision.
    IF plan.method = 'blocks' AND @extschema@._block_product(plan) IS NULL
        AND NOT @extschema@._allows_single(plan.options) AND (plan).source.features[1].kind = 'vector'
    THEN
        plan.method := 'aggregates';
    END IF;

    plan.workers := @extschema@._workers(plan, plan.method);
    plan.seconds := @extschema@._seconds(plan, plan.method);
    IF plan.seconds > long_run_seconds THEN
        SELECT string_agg(format('Method "%s" would take about %s s. %s', method, ceil(seconds), how_to_enable), E'\n')
        INTO advice
        FROM (SELECT method, how_to_enable FROM @extschema@.methods()
              UNION ALL SELECT 'client', 'It runs from Python and the command line, and reads the rows out.') AS m,
            @extschema@._seconds(plan, method) AS seconds
        WHERE seconds < plan.seconds / 1.5;
        RAISE NOTICE 'about % rows of % features will take about % s with method "%"',
            round(plan.rows), (plan).source.width, ceil(plan.seconds), plan.method
            USING HINT = concat_ws(E'\n', advice, 'The option sample uses a part of the rows.');
    END IF;
    RETURN plan;
END $$;

-- The source and its size, with no method yet.
CREATE OR REPLACE FUNCTION @extschema@._survey(source_name text, caller_path text, given jsonb)
RETURNS @extschema@._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options @extschema@._options := @extschema@._read_options(given);
    source @extschema@._source := @extschema@._describe(
        @extschema@._find_relation(source_name, caller_path), caller_path, options);
    plan @extschema@._plan;
BEGIN
    plan.rows := @extschema@._estimate_rows(source, '');
    plan.widths := coalesce(@extschema@._sparse_widths(source), @extschema@._widths(source));
    source.width := plan.widths[1];
    source := @extschema@._with_pages(source);
    IF options.sample < 1 THEN
        options.seed := coalesce(options.seed, (random() * 2147483647)::bigint);
        source := @extschema@._sampled(source, options.sample, options.seed);
        plan.rows := plan.rows * options.sample;
    END IF;
    plan.group_count := CASE WHEN source.groups = '{}' THEN 1 ELSE @extschema@._estimate_rows(
        source, 'DISTINCT ' || (SELECT string_agg(key_sql, ', ') FROM unnest(source.groups))) END;
    plan.source := source;
    plan.options := options;
    RETURN plan;
END $$;

-- Decides how, and where, a surveyed source's moments are computed.
CREATE OR REPLACE FUNCTION @extschema@._plan_moments(plan @extschema@._plan) RETURNS @extschema@._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @extschema@._check_memory(plan);
    RETURN @extschema@._with_engine(@extschema@._choose_method(plan));
END $$;

CREATE OR REPLACE FUNCTION @extschema@._make_plan(source_name text, caller_path text, given jsonb)
RETURNS @extschema@._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@._plan_moments(@extschema@._survey(source_name, caller_path, given));
END $$;

-- One plan per array length, each with the means that fill its gaps.
CREATE OR REPLACE FUNCTION @extschema@._scans(plan @extschema@._plan) RETURNS SETOF @extschema@._plan
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scan @extschema@._plan;
    source @extschema@._source;
    width integer;
BEGIN
    FOREACH width IN ARRAY plan.widths LOOP
        source := plan.source;
        source.width := width;
        IF cardinality(plan.widths) > 1 THEN
            source.conditions := source.conditions || format(
                'coalesce(nullif(pg_catalog.cardinality(%s), 0), %s) = %s',
                source.features[1].value_sql, plan.widths[1], width);
        END IF;
        scan := plan;
        scan.source := source;
        IF (plan).options.missing = 'mean' THEN
            scan.fill := @extschema@._column_means(source);
        END IF;
        RETURN NEXT scan;
    END LOOP;
END $$;
