-- Choosing the method.

CREATE OR REPLACE FUNCTION madpca._check_method(name text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    advice text;
BEGIN
    SELECT how_to_enable INTO advice FROM madpca.methods() WHERE method = name AND NOT available;
    IF FOUND THEN
        RAISE feature_not_supported USING HINT = advice,
            MESSAGE = format('method "%s" is not available in this installation', name);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION madpca._choose_method(plan madpca._plan) RETURNS madpca._plan
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    long_run_seconds CONSTANT float8 := 5;
    source madpca._source := plan.source;
    advice text;
BEGIN
    plan.method := (plan).options.method;
    IF plan.method = 'auto' THEN
        SELECT method INTO plan.method FROM madpca.methods() WHERE available
        ORDER BY madpca._seconds(plan, method) LIMIT 1;
    ELSE
        PERFORM madpca._check_method(plan.method);
    END IF;
    -- Without cube, blocks has only single precision.
    IF plan.method = 'blocks' AND madpca._block_product(plan) IS NULL
        AND NOT madpca._allows_single(plan.options) AND (plan).source.features[1].layout = 'vector'
    THEN
        plan.method := 'aggregates';
    END IF;

    plan.workers := least(madpca._workers(plan, plan.method), madpca._most_processes(plan));
    IF madpca._is_paged(plan) AND cardinality(source.tables) > 1 AND NOT madpca._suits_ranges(plan) THEN
        source.tid_sql := NULL;
        source.is_parallel := false;
        plan.source := source;
        plan.workers := 1;
    END IF;
    plan.seconds := madpca._seconds(plan, plan.method);
    IF plan.seconds > long_run_seconds THEN
        SELECT string_agg(format('Method "%s" would take about %s s. %s', method, ceil(seconds), how_to_enable), E'\n')
        INTO advice
        FROM (SELECT method, how_to_enable FROM madpca.methods()
              UNION ALL SELECT 'client', 'It runs from Python and the command line, and reads the rows out.') AS m,
            madpca._seconds(plan, method) AS seconds
        WHERE seconds < plan.seconds / 1.5;
        RAISE NOTICE 'about % rows of % features will take about % s with method "%"',
            round(plan.rows), (plan).source.width, ceil(plan.seconds), plan.method
            USING HINT = concat_ws(E'\n', madpca._if_offered(plan.options, 'method', advice),
                coalesce(madpca._if_offered(plan.options, 'sample', 'The option sample uses a part of the rows.'),
                    'A view can pick a part of the rows.'));
    END IF;
    RETURN plan;
END $$;
