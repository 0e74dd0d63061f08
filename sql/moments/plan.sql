-- Choosing the method, and refusing early what cannot work.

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
    source @extschema@._source := plan.source;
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

    plan.workers := least(@extschema@._workers(plan, plan.method), @extschema@._most_processes(plan));
    IF @extschema@._is_paged(plan) AND cardinality(source.tables) > 1 AND NOT @extschema@._suits_ranges(plan) THEN
        source.tid_sql := NULL;
        source.is_parallel := false;
        plan.source := source;
        plan.workers := 1;
    END IF;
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
            USING HINT = concat_ws(E'\n', @extschema@._if_offered(plan.options, 'method', advice),
                coalesce(@extschema@._if_offered(plan.options, 'sample', 'The option sample uses a part of the rows.'),
                    'A view can pick a part of the rows.'));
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
    plan.source := source;
    plan.options := options;
    plan.group_count := @extschema@._group_count(plan);
    IF options.sample < 1 THEN
        options.seed := coalesce(options.seed, (random() * 2147483647)::bigint);
        plan.options := options;
        plan.source := @extschema@._sampled(source, options.sample, options.seed);
        plan.rows := plan.rows * options.sample;
    END IF;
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
