-- Where a plan meets a sharded table. Whatever no engine takes goes by the general path: a cursor over the source.

CREATE OR REPLACE FUNCTION @extschema@._with_engine(plan @extschema@._plan) RETURNS @extschema@._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source @extschema@._source := plan.source;
    obstacle text;
BEGIN
    IF source.tid_sql IS NOT NULL OR plan.method = 'client' THEN
        RETURN plan;
    ELSIF (@extschema@._distribution(source.relation)).is_managed THEN
        source.engine := 'citus';
        obstacle := @extschema@._citus_obstacle(source);
    ELSIF @extschema@._has_foreign_leaves(source.relation) THEN
        source.engine := 'postgres_fdw';
        obstacle := @extschema@._foreign_obstacle(plan);
    END IF;
    IF obstacle IS NOT NULL THEN
        PERFORM @extschema@._report_gathering(source.name, obstacle);
        RETURN plan;
    END IF;
    plan.source := source;
    plan.method := CASE source.engine WHEN 'postgres_fdw' THEN 'aggregates' ELSE plan.method END;
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._shard_moments(plan @extschema@._plan) RETURNS @extschema@._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source @extschema@._source := plan.source;
BEGIN
    source.conditions := '{}';  -- each part draws its own sample
    plan.source := source;
    RETURN @extschema@._merge_groups(source, ARRAY(
        SELECT m FROM unnest(CASE source.engine WHEN 'citus' THEN @extschema@._citus_moments(plan)
                                                ELSE @extschema@._foreign_moments(plan) END) AS m
        WHERE m.rows_used + m.rows_dropped > 0));
END $$;
