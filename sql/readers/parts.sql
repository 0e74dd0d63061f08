-- The share of a sharded table that one server holds: a Citus worker's shards, or the local partitions
-- beside foreign ones. It is planned and scanned as any other source is.

-- Each table gets a seed of its own, because the same addresses occur in all of them.
CREATE OR REPLACE FUNCTION madpca._seed_for(seed bigint, relation oid) RETURNS bigint
LANGUAGE sql STABLE
RETURN hashtextextended(madpca._qualified(relation), coalesce(seed, 0));

-- The tables end to end, with what a sample and page ranges need.
CREATE OR REPLACE FUNCTION madpca._union_sql(plan madpca._plan, tables oid[], with_addresses boolean)
RETURNS text
LANGUAGE sql STABLE
RETURN (
    SELECT '(' || string_agg(format('SELECT %s FROM %s t',
        concat_ws(', ', madpca._used_columns_sql((plan).source),
            CASE WHEN with_addresses THEN 't.ctid AS madpca_ctid, t.tableoid' END),
        -- A partitioned table stands for its partitions. The children of any other are listed themselves.
        CASE WHEN c.relkind <> 'p' THEN 'ONLY ' ELSE '' END || madpca._qualified(c.oid)),
        ' UNION ALL ' ORDER BY c.oid) || ')'
    FROM pg_class c WHERE c.oid = ANY (tables));

CREATE OR REPLACE FUNCTION madpca._plan_part(plan madpca._plan, tables oid[]) RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source madpca._source := plan.source;
    paged madpca._source;
BEGIN
    PERFORM madpca._asked_kernel((plan).options.method);  -- which this server may lack
    source.relation := tables[1];
    source.from_sql := madpca._union_sql(plan, tables, false);
    source.name := source.from_sql;  -- which the estimates read
    plan.rows := madpca._estimate_rows(source, '') * coalesce((plan).options.sample, 1);
    plan.group_count := CASE WHEN source.groups = '{}' THEN 1 ELSE madpca._estimate_rows(
        source, 'DISTINCT ' || madpca._commas(madpca._key_columns(source))) END;

    paged := source;
    paged.from_sql := madpca._union_sql(plan, tables, true);
    paged.tid_sql := 't.madpca_ctid';
    -- A foreign table has no pages, and one over a view would fail when asked for addresses.
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY (tables) AND relkind = 'f') THEN
        source := madpca._if_paged(paged, source);
    END IF;
    IF (plan).options.sample < 1 THEN
        source := madpca._sampled(source, (plan).options.sample,
            madpca._seed_for((plan).options.seed, tables[1]));
    END IF;
    source.name := (plan).source.name;
    plan.source := source;
    RETURN madpca._plan_locally(plan);
END $$;

-- Whether reading a partition or shard in the relation's stead shows the caller no more than it may see.
CREATE OR REPLACE FUNCTION madpca._is_open_to_caller(source madpca._source, relation oid) RETURNS boolean
LANGUAGE sql STABLE
RETURN NOT row_security_active(relation)
    AND has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = relation), 'USAGE')
    AND (SELECT bool_and(has_column_privilege(relation, name, 'SELECT'))
         FROM unnest(madpca._used_columns(source)) AS name);

CREATE OR REPLACE FUNCTION madpca._report_gathering(relation_name text, reason text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE NOTICE 'the rows of % pass through this server, because %', relation_name, reason;
END $$;
