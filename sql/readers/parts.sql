-- The share of a sharded table that one server holds: a Citus worker's shards, or the local partitions
-- beside foreign ones. It is planned and scanned as any other source is.

-- Each table gets a seed of its own, because the same addresses occur in all of them.
CREATE OR REPLACE FUNCTION madpca._seed_for(seed bigint, relation oid) RETURNS bigint
LANGUAGE sql STABLE
RETURN hashtextextended(madpca._qualified(relation), coalesce(seed, 0));

-- The tables end to end, with what a sample and page ranges need.
CREATE OR REPLACE FUNCTION madpca._union_sql(plan madpca._plan, tables oid[], with_addresses boolean)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT '(' || string_agg(format('SELECT %s FROM %s t',
            concat_ws(', ', madpca._used_columns_sql(plan.source),
                CASE WHEN with_addresses THEN 't.ctid AS madpca_ctid, t.tableoid' END),
            -- A partitioned table stands for its partitions. The children of any other are listed themselves.
            CASE WHEN c.relkind <> 'p' THEN 'ONLY ' ELSE '' END || madpca._qualified(c.oid)),
            ' UNION ALL ' ORDER BY c.oid) || ')'
        FROM pg_class c WHERE c.oid = ANY (tables));
END $$;

CREATE OR REPLACE FUNCTION madpca._plan_part(plan madpca._plan, tables oid[]) RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source madpca._source := plan.source;
    paged madpca._source;
BEGIN
    source.relation := tables[1];
    source.from_sql := madpca._union_sql(plan, tables, false);
    source.name := source.from_sql;  -- which the estimates read
    plan.rows := madpca._estimate_rows(source, '') * coalesce((plan).options.sample, 1);
    plan.group_count := CASE WHEN source.groups = '{}' THEN 1 ELSE madpca._estimate_rows(
        source, 'DISTINCT ' || (SELECT string_agg(key_sql, ', ') FROM unnest(source.groups))) END;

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
    RETURN madpca._choose_method(plan);
END $$;

-- Means travel as _group_values whose unit holds the weight behind each mean, so that they can be pooled.
CREATE OR REPLACE FUNCTION madpca._part_means(source madpca._source) RETURNS madpca._group_values[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    means CONSTANT madpca._group_values[] := madpca._column_means(source);
    known record;
BEGIN
    IF means IS NULL THEN
        RETURN '{}';
    END IF;
    known := madpca._lookup_sql(source, means, 'r');
    RETURN ARRAY(
        SELECT ROW(group_key, center, weights, residual)::madpca._group_values
        FROM madpca._query(source.caller_path, format(
            'SELECT %s, %s, %s, ARRAY[%s]::double precision[] FROM %s r %s %s',
            madpca._group_key_sql(source, 'r'),
            CASE WHEN known.join_sql = '' THEN madpca._literal(means[1].center)
                ELSE 'pg_catalog.min(g.center)' END,
            CASE WHEN known.join_sql = '' THEN madpca._literal(means[1].residual)
                ELSE 'pg_catalog.min(g.residual)' END,
            madpca._commas(madpca._each(
                CASE WHEN (source.weight).name IS NULL THEN 'pg_catalog.count(*)'
                     ELSE 'pg_catalog.sum(nullif(r.w, ''NaN''))' END || ' FILTER (WHERE %s <> ''NaN'')',
                madpca._terms(source))),
            madpca._once_sql(source, madpca._rows_sql(source)), known.join_sql,
            madpca._group_by_sql(source, 'r')), workers => 0)
                AS q(group_key jsonb, center float8[], residual float8[], weights float8[]));
END $$;

-- One group's means from those of its parts, as a correction to one of them.
CREATE OR REPLACE FUNCTION madpca._pool_group(parts madpca._group_values[]) RETURNS madpca._group_values
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT madpca._corrected_means(
            parts[1].group_key, array_agg(base ORDER BY j), array_agg(correction ORDER BY j))
        FROM generate_series(1, cardinality(parts[1].center)) AS j LEFT JOIN (
            SELECT j, base, sum(madpca._times(mean - base + residual, share)) AS correction
            FROM (SELECT cell.*, weight / sum(weight) OVER feature AS share, min(mean) OVER feature AS base
                  FROM unnest(parts) AS part, unnest(part.center, part.residual, part.unit)
                      WITH ORDINALITY AS cell(mean, residual, weight, j)
                  WHERE weight > 0 WINDOW feature AS (PARTITION BY j)) AS present
            GROUP BY j, base) AS pooled USING (j));
END $$;

CREATE OR REPLACE FUNCTION madpca._pool_means(source madpca._source, parts madpca._group_values[])
RETURNS madpca._group_values[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    pooled madpca._group_values[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT madpca._pool_group(array_agg(v)) FROM %s p %s HAVING count(*) > 0)',
        madpca._with_keys_sql(source, '(SELECT v, v.group_key FROM unnest($1) AS v)'),
        madpca._group_by_sql(source))
    INTO pooled USING parts;
    RETURN nullif(pooled, '{}');
END $$;

-- Whether reading a partition or shard in the relation's stead shows the caller no more than it may see.
CREATE OR REPLACE FUNCTION madpca._is_open_to_caller(source madpca._source, relation oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NOT row_security_active(relation)
        AND has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = relation), 'USAGE')
        AND (SELECT bool_and(has_column_privilege(relation, name, 'SELECT'))
             FROM unnest(madpca._used_columns(source)) AS name);
END $$;

CREATE OR REPLACE FUNCTION madpca._report_gathering(relation_name text, reason text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE NOTICE 'the rows of % pass through this server, because %', relation_name, reason;
END $$;
