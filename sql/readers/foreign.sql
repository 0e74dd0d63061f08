-- The reader "postgres_fdw": which foreign tables can do their own sums, and how those meet the local partitions.
-- postgres_fdw sends an aggregate only when it is asked of a foreign table itself, not of its parent.

-- The tables that hold the rows of a relation, by partitioning or by inheritance.
CREATE OR REPLACE FUNCTION madpca._leaves(relation oid) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE tree(member) AS (
            SELECT relation
            UNION
            SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = member WHERE NOT inhdetachpending)
        SELECT member FROM tree JOIN pg_class c ON c.oid = member
        WHERE c.relkind <> 'p' AND NOT pg_is_other_temp_schema(c.relnamespace) ORDER BY member);
END $$;

-- NULL unless postgres_fdw serves the table.
CREATE OR REPLACE FUNCTION madpca._server_of(relation oid) RETURNS name
LANGUAGE sql STABLE
RETURN (
    SELECT s.srvname FROM pg_foreign_table f
    JOIN pg_foreign_server s ON s.oid = f.ftserver
    JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
    JOIN pg_proc p ON p.oid = w.fdwhandler
    WHERE f.ftrelid = relation AND p.proname = 'postgres_fdw_handler');

CREATE OR REPLACE FUNCTION madpca._has_foreign_leaves(relation oid) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM unnest(madpca._leaves(relation)) AS leaf
    WHERE madpca._server_of(leaf) IS NOT NULL);

CREATE OR REPLACE FUNCTION madpca._are_leaves_open(source madpca._source) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT bool_and(madpca._is_open_to_caller(source, relation))
        FROM unnest((source).relation || madpca._leaves((source).relation)) AS relation);

-- The one length of the arrays in foreign tables, found without fetching any; else NULL.
CREATE OR REPLACE FUNCTION madpca._foreign_widths(source madpca._source) RETURNS integer[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET cpu_tuple_cost = 1e4 AS $$
BEGIN
    IF source.features[1].layout <> 'array' OR NOT madpca._has_foreign_leaves(source.relation)
        OR NOT madpca._are_leaves_open(source)
    THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT ARRAY[min(shortest)]
        FROM madpca._query(source.caller_path, (
            SELECT string_agg(format(
                -- With WHERE for FILTER, the planner would fetch sorted rows instead.
                'SELECT pg_catalog.min(%1$s) FILTER (WHERE %1$s > 0), pg_catalog.max(%1$s) FROM ONLY %2$s t',
                format('pg_catalog.cardinality(t.%I)', source.features[1].name), madpca._qualified(leaf)),
                    ' UNION ALL ')
            FROM unnest(madpca._leaves(source.relation)) AS leaf)) AS q(shortest integer, longest integer)
        HAVING min(shortest) = max(longest));
END $$;

-- Why the foreign tables under the source cannot be read one by one, or NULL if they can.
CREATE OR REPLACE FUNCTION madpca._foreign_obstacle(plan madpca._plan) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_features CONSTANT integer := 128;
    source CONSTANT madpca._source := plan.source;
BEGIN
    RETURN CASE
        WHEN (plan).options.method NOT IN ('auto', (plan).kernel.method)
            THEN format('foreign servers cannot run method "%s"', (plan).options.method)
        WHEN source.width > most_features THEN format('it has more than %s features', most_features)
        WHEN source.features[1].layout = 'vector' THEN 'postgres_fdw cannot send operations on vectors'
        WHEN cardinality(plan.widths) > 1 THEN 'its arrays differ in length'
        WHEN NOT madpca._are_leaves_open(source)
            THEN 'row security or privileges keep you from reading its partitions one by one'
    END;
END $$;

-- Whether the table's server can aggregate it. Only the planner knows which expressions it will send.
CREATE OR REPLACE FUNCTION madpca._can_send(plan madpca._plan, relation oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET cpu_tuple_cost = 1e4
SET constraint_exclusion = off AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    row_sum CONSTANT text := madpca._sum_sql(madpca._remote_terms(source));
    node CONSTANT jsonb := madpca._explain(source.caller_path, madpca._remote_sql(plan, ARRAY[relation],
        format(CASE WHEN plan.fills_gaps THEN 'pg_catalog.sum(CASE WHEN %1$s > 0 THEN %1$s END)'
                    ELSE 'pg_catalog.sum(%s)' END, row_sum),
        (SELECT concat_ws(' AND ', 'true', string_agg(format('%1$s = %1$s', key_sql), ' AND '))
            FROM unnest(source.groups))));
    is_regular boolean := true;
BEGIN
    IF node ->> 'Node Type' <> 'Foreign Scan' THEN
        RETURN false;
    END IF;
    IF source.is_array THEN  -- the general path renumbers or refuses any other shape
        SELECT q.n = 0 INTO is_regular FROM madpca._query(source.caller_path, format($sql$
            SELECT pg_catalog.count(*) FROM ONLY %1$s t WHERE pg_catalog.cardinality(t.%2$I) <> %3$s
                OR pg_catalog.array_ndims(t.%2$I) <> 1 OR pg_catalog.array_lower(t.%2$I, 1) <> 1$sql$,
            madpca._qualified(relation), source.features[1].name, source.width)) AS q(n bigint);
    END IF;
    RETURN is_regular AND ((plan).options.sample < 1 IS NOT TRUE OR madpca._has_addresses(source, relation));
END $$;

-- Whether each row has an address of its own. A foreign table can stand for a view or a file, whose rows have none,
-- or for many partitions, which repeat them. The first pages and one address in 64 are enough to show that.
CREATE OR REPLACE FUNCTION madpca._has_addresses(source madpca._source, relation oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT q.rows = q.addresses FROM madpca._query(source.caller_path, format($sql$
        SELECT pg_catalog.count(*), pg_catalog.count(DISTINCT t.ctid) FROM ONLY %s t
        WHERE t.ctid < '(64,0)' OR t.ctid = '(4294967295,0)' OR %s$sql$,
        madpca._qualified(relation), madpca._chance_sql('pg_catalog.hashtidextended(t.ctid, ''0'')', 1 / 64.0)
    )) AS q(rows bigint, addresses bigint));
EXCEPTION WHEN undefined_column OR insufficient_privilege OR feature_not_supported OR internal_error THEN
    RETURN false;
END $$;

-- The groups that the tables hold. Each is summed by statements of its own, with its own anchors as constants.
CREATE OR REPLACE FUNCTION madpca._remote_groups(plan madpca._plan, tables oid[], most integer)
RETURNS madpca._remote_rows[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO' SET IntervalStyle = 'postgres'
SET extra_float_digits = 3 SET cpu_tuple_cost = 1e4 SET constraint_exclusion = off AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    keys CONSTANT text[] := ARRAY(SELECT key_sql FROM unnest(source.groups));
    positions CONSTANT text := madpca._commas(madpca._numbered('#', cardinality(keys)));
BEGIN
    IF keys = '{}' THEN
        RETURN ARRAY[ROW(plan, tables, '{}', 'true')::madpca._remote_rows];
    END IF;
    RETURN ARRAY(
        SELECT ROW(plan, tables, q.group_key, (
            SELECT string_agg(key || coalesce(' = ' || quote_literal(value), ' IS NULL'), ' AND ')
            FROM unnest(keys, q.key_texts) AS k(key, value)))::madpca._remote_rows
        FROM madpca._query(source.caller_path, format('SELECT %s, ARRAY[%s] FROM (%s) r %s LIMIT %s',
            madpca._group_key_sql(source, 'r'),
            madpca._commas(madpca._each('%s::pg_catalog.text', madpca._keys(source, 'r'))),
            madpca._remote_sql(plan, tables, madpca._commas(madpca._key_columns(source)), 'true',
                                    ' GROUP BY ' || positions),
            madpca._group_by_sql(source, 'r'), most + 1), workers => 0) AS q(group_key jsonb, key_texts text[]));
END $$;

-- Where a connection breaks, postgres_fdw does not say which. The server that no longer answers is the one.
CREATE OR REPLACE FUNCTION madpca._name_lost_server(source madpca._source, cause text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation oid;
BEGIN
    FOREACH relation IN ARRAY madpca._leaves(source.relation) LOOP
        CONTINUE WHEN madpca._server_of(relation) IS NULL;
        BEGIN
            EXECUTE format('SELECT FROM ONLY %s LIMIT 1', madpca._qualified(relation));
        EXCEPTION WHEN connection_exception THEN
            RAISE connection_failure USING DETAIL = cause, MESSAGE = format('lost server "%s" while reading %s',
                madpca._server_of(relation), madpca._qualified(relation));
        END;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION madpca._foreign_moments(plan madpca._plan) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    most_groups CONSTANT integer := 200;
    leaves CONSTANT oid[] := madpca._leaves((plan).source.relation);
    sent oid[] := '{}';  -- the tables that do their own sums
    others oid[];
    relation oid;
    groups madpca._remote_rows[];
    part madpca._plan;
    moments madpca._moments[];
BEGIN
    FOREACH relation IN ARRAY leaves LOOP
        CONTINUE WHEN madpca._server_of(relation) IS NULL;
        IF madpca._can_send(plan, relation) THEN
            sent := sent || relation;
        ELSE
            PERFORM madpca._report_gathering(
                madpca._qualified(relation), 'postgres_fdw cannot send this calculation for its columns');
        END IF;
    END LOOP;
    groups := CASE WHEN sent = '{}' THEN '{}' ELSE madpca._remote_groups(plan, sent, most_groups) END;
    IF cardinality(groups) > most_groups THEN
        PERFORM madpca._report_gathering((plan).source.name, format('it has more than %s groups', most_groups));
        groups := '{}';
        sent := '{}';
    END IF;
    others := ARRAY(SELECT unnest(leaves) EXCEPT SELECT unnest(sent) ORDER BY 1);

    IF others <> '{}' THEN
        part := madpca._plan_part(plan, others);
    END IF;
    IF plan.fills_gaps THEN
        plan.fill := madpca._pool_means(plan.source,
            ARRAY(SELECT madpca._remote_means(g) FROM unnest(groups) AS g)
            || CASE WHEN others <> '{}' THEN madpca._column_means(part.source) END);
        part.fill := plan.fill;
    END IF;
    EXECUTE format('SELECT ARRAY(SELECT madpca._remote_moments(g.r, f.v) FROM %s g LEFT JOIN %s f ON %s)',
        madpca._with_keys_sql(plan.source, '(SELECT r, r.group_key FROM unnest($1) AS r)'),
        madpca._with_keys_sql(plan.source, '(SELECT v, v.group_key FROM unnest($2) AS v)'),
        madpca._same_group_sql(plan.source, 'g', 'f'))
    INTO moments USING groups, plan.fill;
    RETURN moments || CASE WHEN others <> '{}' THEN madpca._local_moments(part) END;
EXCEPTION WHEN connection_exception OR admin_shutdown OR crash_shutdown THEN
    IF SQLSTATE <> '08001' THEN  -- a failure to connect names the server already
        PERFORM madpca._name_lost_server(plan.source, SQLERRM);
    END IF;
    RAISE;
END $$;
