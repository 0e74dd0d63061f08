-- The way in: chooses a plan's kernel and reader, and has that reader compute the moments.

-- The shards of a table compute their own moments where they can. Otherwise a cursor gathers the rows here.
CREATE OR REPLACE FUNCTION madpca._plan_moments(plan madpca._plan) RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    local_plan madpca._plan;
    obstacle text;
BEGIN
    PERFORM madpca._refuse_size(plan.options, madpca._why_too_large(plan));
    local_plan := madpca._plan_locally(plan);
    plan := local_plan;
    IF (plan).source.tid_sql IS NOT NULL OR (plan).kernel.in_client THEN
        RETURN local_plan;
    ELSIF (madpca._distribution((plan).source.relation)).is_managed THEN
        plan.reader := 'citus';
        plan.kernel.in_single := EXISTS (  -- the workers choose their own kernels
            SELECT FROM madpca._candidates(plan) WHERE in_single AND (plan).options.method IN ('auto', method));
        obstacle := madpca._citus_obstacle(plan.source);
    ELSIF madpca._has_foreign_leaves((plan).source.relation) THEN
        plan := madpca._with_kernel(plan, 'aggregates');
        plan.reader := 'postgres_fdw';
        obstacle := madpca._foreign_obstacle(plan);
    END IF;
    IF obstacle IS NOT NULL THEN
        PERFORM madpca._report_gathering((plan).source.name, obstacle);
        RETURN local_plan;
    END IF;
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION madpca._compute_moments(plan madpca._plan) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' AS $$
DECLARE
    is_sharded CONSTANT boolean := plan.reader IN ('citus', 'postgres_fdw');
    scan madpca._plan;
    moments madpca._moments[] := '{}';
BEGIN
    IF is_sharded THEN
        plan.source.conditions := '{}';  -- each part draws its own sample
    END IF;
    BEGIN
        FOR scan IN SELECT * FROM madpca._scans(plan) LOOP
            moments := moments || CASE plan.reader
                WHEN 'citus' THEN madpca._citus_moments(scan)
                WHEN 'postgres_fdw' THEN madpca._foreign_moments(scan)
                ELSE madpca._local_moments(scan) END;
        END LOOP;
        IF is_sharded OR cardinality(plan.widths) > 1 THEN
            moments := madpca._merge_groups(
                plan.source, ARRAY(SELECT m FROM unnest(moments) AS m WHERE m.rows_used + m.rows_dropped > 0));
        END IF;
    EXCEPTION WHEN numeric_value_out_of_range THEN
        RAISE numeric_value_out_of_range USING
            HINT = 'Values must lie between 1e-150 and 1e150; rescale them in a view.',
            MESSAGE = format('%s holds values too large or too small to square (%s)', (plan).source.name, SQLERRM);
    END;
    RETURN madpca._checked_moments(plan, moments);
END $$;
