-- How many groups a source has. The planner may know nothing or be out of date, and counting reads every row.

CREATE OR REPLACE FUNCTION madpca._estimate_rows(source madpca._source, select_list text) RETURNS float8
LANGUAGE sql VOLATILE
RETURN (madpca._explain((source).caller_path, format('SELECT %s FROM %s t', select_list, (source).name))
    ->> 'Plan Rows')::float8;

CREATE OR REPLACE FUNCTION madpca._count_groups(source madpca._source) RETURNS bigint
LANGUAGE sql STABLE SET work_mem = '4MB'
RETURN (SELECT n FROM madpca._query((source).caller_path, format(
    'SELECT pg_catalog.count(*) FROM (SELECT DISTINCT %s FROM %s t) g',
    madpca._commas(madpca._key_columns(source)), (source).name), workers => 0) AS q(n bigint));

-- The groups in the first fiftieth of the rows, and how many there would be if new ones kept coming at that pace.
CREATE OR REPLACE FUNCTION madpca._first_groups(
    plan madpca._plan, OUT seen bigint, OUT projected bigint, OUT is_whole boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET work_mem = '4MB' SET synchronize_seqscans = off AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    first_rows CONSTANT bigint := greatest(2000, plan.rows / 50);
BEGIN
    SELECT groups, groups + 100 * late_groups, coalesce(rows, 0) < first_rows INTO seen, projected, is_whole
    FROM madpca._query(source.caller_path, format($sql$
        SELECT pg_catalog.count(*), pg_catalog.count(*) FILTER (WHERE first > '%1$s'), pg_catalog.max(last)
        FROM (SELECT pg_catalog.min(place) AS first, pg_catalog.max(place) AS last
              FROM (SELECT %2$s, pg_catalog.row_number() OVER () AS place FROM %3$s t LIMIT %4$s) r %5$s) g$sql$,
        first_rows / 2, madpca._commas(madpca._key_columns(source)), source.name, first_rows,
        madpca._group_by_sql(source)), workers => 0) AS q(groups bigint, late_groups bigint, rows bigint);
END $$;

-- Exact where the groups may not fit in memory, else an estimate. Should that be too low, the scan stops itself.
CREATE OR REPLACE FUNCTION madpca._group_count(plan madpca._plan) RETURNS float8
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    most CONSTANT bigint := madpca._most_groups(plan);
    estimate float8;
    head record;
BEGIN
    IF source.groups = '{}' THEN
        RETURN 1;
    END IF;
    estimate := madpca._estimate_rows(source, 'DISTINCT ' || madpca._commas(madpca._key_columns(source)));
    -- The rows of a sharded table should stay where they are.
    IF source.tid_sql IS NOT NULL OR (SELECT relkind = 'v' FROM pg_class WHERE oid = source.relation) THEN
        head := madpca._first_groups(plan);
        IF head.is_whole THEN
            RETURN greatest(head.seen, 1);
        END IF;
        estimate := greatest(estimate, head.seen, CASE WHEN head.projected > most / 4 THEN head.projected END);
    END IF;
    RETURN CASE WHEN estimate > most / 4 THEN greatest(madpca._count_groups(source), 1) ELSE estimate END;
END $$;
