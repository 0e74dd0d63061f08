-- Where a plan meets a sharded table. Whatever no engine takes goes by the general path: a cursor over the source.

CREATE OR REPLACE FUNCTION madpca._with_engine(plan madpca._plan) RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source madpca._source := plan.source;
    obstacle text;
BEGIN
    IF source.tid_sql IS NOT NULL OR plan.method = 'client' THEN
        RETURN plan;
    ELSIF (madpca._distribution(source.relation)).is_managed THEN
        source.engine := 'citus';
        obstacle := madpca._citus_obstacle(source);
    ELSIF madpca._has_foreign_leaves(source.relation) THEN
        source.engine := 'postgres_fdw';
        obstacle := madpca._foreign_obstacle(plan);
    END IF;
    IF obstacle IS NOT NULL THEN
        PERFORM madpca._report_gathering(source.name, obstacle);
        RETURN plan;
    END IF;
    plan.source := source;
    plan.method := CASE source.engine WHEN 'postgres_fdw' THEN 'aggregates' ELSE plan.method END;
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION madpca._shard_moments(plan madpca._plan) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source madpca._source := plan.source;
BEGIN
    source.conditions := '{}';  -- each part draws its own sample
    plan.source := source;
    RETURN madpca._merge_groups(source, ARRAY(
        SELECT m FROM unnest(CASE source.engine WHEN 'citus' THEN madpca._citus_moments(plan)
                                                ELSE madpca._foreign_moments(plan) END) AS m
        WHERE m.rows_used + m.rows_dropped > 0));
END $$;

-- Decides how, and where, a surveyed source's moments are computed.
CREATE OR REPLACE FUNCTION madpca._plan_moments(plan madpca._plan) RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM madpca._check_memory(plan);
    RETURN madpca._with_engine(madpca._choose_method(plan));
END $$;

CREATE OR REPLACE FUNCTION madpca._compute_moments(plan madpca._plan) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' AS $$
DECLARE
    scan madpca._plan;
    moments madpca._moments[] := '{}';
BEGIN
    IF plan.method = 'client' THEN
        RAISE feature_not_supported USING MESSAGE = 'method "client" runs only from Python and the command line',
            HINT = 'Use the method auto in SQL.';
    END IF;
    BEGIN
        IF (plan).source.engine IS NOT NULL THEN
            moments := madpca._shard_moments(plan);
        ELSE
            FOR scan IN SELECT * FROM madpca._scans(plan) LOOP
                moments := moments || madpca._scan_by_method(scan);
            END LOOP;
        END IF;
    EXCEPTION WHEN numeric_value_out_of_range THEN
        RAISE numeric_value_out_of_range USING
            HINT = 'Values must lie between 1e-150 and 1e150; rescale them in a view.',
            MESSAGE = format('%s holds values too large or too small to square (%s)', (plan).source.name, SQLERRM);
    END;
    IF cardinality(plan.widths) > 1 THEN
        moments := madpca._merge_groups(plan.source, moments);
    END IF;
    RETURN madpca._checked_moments(plan, moments);
END $$;
