-- How many groups a source has. The planner may know nothing or be out of date, and counting reads every row.

CREATE OR REPLACE FUNCTION @extschema@._estimate_rows(source @extschema@._source, select_list text) RETURNS float8
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@._explain(source.caller_path, format('SELECT %s FROM %s t', select_list, source.name))
        ->> 'Plan Rows';
END $$;

-- The group keys of a row t, as k1, k2, ...
CREATE OR REPLACE FUNCTION @extschema@._key_columns_sql(source @extschema@._source) RETURNS text
LANGUAGE sql STABLE
RETURN @extschema@._commas(@extschema@._each('%s AS k%4$s', ARRAY(SELECT key_sql FROM unnest((source).groups))));

CREATE OR REPLACE FUNCTION @extschema@._count_groups(source @extschema@._source) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET work_mem = '4MB' AS $$
BEGIN
    RETURN (SELECT n FROM @extschema@._query(source.caller_path, format(
        'SELECT pg_catalog.count(*) FROM (SELECT DISTINCT %s FROM %s t) g',
        @extschema@._key_columns_sql(source), source.name), workers => 0) AS q(n bigint));
END $$;

-- The groups in the first fiftieth of the rows, and how many there would be if new ones kept coming at that pace.
CREATE OR REPLACE FUNCTION @extschema@._first_groups(
    plan @extschema@._plan, OUT seen bigint, OUT projected bigint, OUT is_whole boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET work_mem = '4MB' SET synchronize_seqscans = off AS $$
DECLARE
    source CONSTANT @extschema@._source := plan.source;
    first_rows CONSTANT bigint := greatest(2000, plan.rows / 50);
BEGIN
    SELECT groups, groups + 100 * late_groups, coalesce(rows, 0) < first_rows INTO seen, projected, is_whole
    FROM @extschema@._query(source.caller_path, format($sql$
        SELECT pg_catalog.count(*), pg_catalog.count(*) FILTER (WHERE first > '%1$s'), pg_catalog.max(last)
        FROM (SELECT pg_catalog.min(place) AS first, pg_catalog.max(place) AS last
              FROM (SELECT %2$s, pg_catalog.row_number() OVER () AS place FROM %3$s t LIMIT %4$s) r %5$s) g$sql$,
        first_rows / 2, @extschema@._key_columns_sql(source), source.name, first_rows,
        @extschema@._group_by_sql(source)), workers => 0) AS q(groups bigint, late_groups bigint, rows bigint);
END $$;

-- Exact where the groups may not fit in memory, else an estimate. Should that be too low, the scan stops itself.
CREATE OR REPLACE FUNCTION @extschema@._group_count(plan @extschema@._plan) RETURNS float8
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT @extschema@._source := plan.source;
    most CONSTANT bigint := @extschema@._most_groups(plan);
    estimate float8;
    head record;
BEGIN
    IF source.groups = '{}' THEN
        RETURN 1;
    END IF;
    estimate := @extschema@._estimate_rows(source, 'DISTINCT ' || @extschema@._key_columns_sql(source));
    -- The rows of a sharded table should stay where they are.
    IF source.tid_sql IS NOT NULL OR (SELECT relkind = 'v' FROM pg_class WHERE oid = source.relation) THEN
        head := @extschema@._first_groups(plan);
        IF head.is_whole THEN
            RETURN greatest(head.seen, 1);
        END IF;
        estimate := greatest(estimate, head.seen, CASE WHEN head.projected > most / 4 THEN head.projected END);
    END IF;
    RETURN CASE WHEN estimate > most / 4 THEN greatest(@extschema@._count_groups(source), 1) ELSE estimate END;
END $$;
