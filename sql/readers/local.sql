-- Plans and runs the scan of rows that this server reads itself.

CREATE OR REPLACE FUNCTION madpca._local_reader(plan madpca._plan) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (plan).source.tid_sql IS NULL OR madpca._is_sorted(plan) THEN 'cursor' ELSE 'pages' END;

CREATE OR REPLACE FUNCTION madpca._plan_locally(plan madpca._plan) RETURNS madpca._plan
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    plan := madpca._with_kernel(plan, (plan).options.method);
    plan.workers := least(madpca._workers(plan, plan.kernel), madpca._most_processes(plan));
    plan.reader := madpca._local_reader(plan);
    IF plan.reader = 'pages' AND cardinality((plan).source.tables) > 1 AND NOT madpca._suits_ranges(plan) THEN
        plan.source.tid_sql := NULL;
        plan.source.is_parallel := false;
        plan.reader := 'cursor';
        plan.workers := 1;
    END IF;
    plan.seconds := madpca._seconds(plan, plan.kernel);
    PERFORM madpca._report_long_run(plan);
    RETURN plan;
END $$;

-- One plan for each length of array, with the means that fill its gaps if this server reads its rows.
CREATE OR REPLACE FUNCTION madpca._scans(plan madpca._plan) RETURNS SETOF madpca._plan
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_local CONSTANT boolean := plan.reader IN ('pages', 'cursor');
    scan madpca._plan;
    width integer;
BEGIN
    FOREACH width IN ARRAY plan.widths LOOP
        scan := plan;
        IF cardinality(plan.widths) > 1 THEN
            scan.source.width := width;
            scan.source.conditions := (plan).source.conditions || format(
                'coalesce(nullif(pg_catalog.cardinality(%s), 0), %s) = %s',
                (plan).source.features[1].value_sql, plan.widths[1], width);
            scan := madpca._with_kernel(scan, (plan).kernel.method);  -- a shorter array may suit another kernel
            scan.reader := CASE WHEN is_local THEN madpca._local_reader(scan) ELSE plan.reader END;
        END IF;
        IF is_local AND plan.fills_gaps THEN
            scan.fill := madpca._as_fill(madpca._column_means(scan.source));
        END IF;
        RETURN NEXT scan;
    END LOOP;
END $$;

-- One pass over the rows.
CREATE OR REPLACE FUNCTION madpca._scan(plan madpca._plan, anchors madpca._group_values[]) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET work_mem = '4MB' SET hash_mem_multiplier = 1 AS $$
BEGIN
    PERFORM set_config('work_mem', madpca._work_mem(plan), true);
    RETURN CASE plan.reader WHEN 'pages' THEN madpca._scan_pages(plan, anchors)
                            WHEN 'cursor' THEN madpca._scan_cursor(plan, anchors) END;
END $$;

-- Scans until the kernel's anchors prove near enough to the means.
CREATE OR REPLACE FUNCTION madpca._local_moments(plan madpca._plan) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Each pass gains about nine digits of the mean, and the first is nearly always enough.
    most_passes CONSTANT integer := 5;
    chunk_rows CONSTANT integer := madpca._chunk_rows(plan);
    anchors madpca._group_values[] := '{}';
    shared_units float8[];
    moments madpca._moments[];
    is_poor boolean;
BEGIN
    IF (plan).kernel.anchors = 'own' THEN
        RETURN madpca._scan(plan, anchors);
    END IF;
    anchors := madpca._first_anchors(plan.source, with_units => (plan).kernel.anchors = 'units');
    IF plan.fills_gaps THEN
        anchors := ARRAY(SELECT ROW(group_key, center, anchors[1].unit, residual)::madpca._group_values
                         FROM unnest(plan.fill));
    END IF;
    FOR pass IN 1 .. most_passes LOOP
        moments := madpca._scan(plan, anchors);
        shared_units := anchors[1].unit;
        SELECT array_agg(judged.better), bool_or(judged.is_poor) INTO anchors, is_poor
        FROM unnest(moments) AS m LEFT JOIN unnest(anchors) AS used ON used.group_key = m.group_key,
            madpca._judge_anchors(m, coalesce(used.unit, shared_units), used.residual, chunk_rows) AS judged;
        EXIT WHEN is_poor IS NOT TRUE;
    END LOOP;
    RETURN moments;
END $$;
