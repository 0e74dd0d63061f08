-- Reaching the nodes of a Citus cluster. Its catalogs are read by dynamic SQL, since most servers lack them.

-- Whether Citus manages the table, and by which column it is distributed, if by any.
CREATE OR REPLACE FUNCTION madpca._distribution(
    relation oid, OUT is_managed boolean, OUT is_reference boolean, OUT column_name text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        SELECT true, q.is_copied, q.key INTO is_managed, is_reference, column_name
        FROM madpca._query(current_setting('search_path'), $sql$
            SELECT partmethod = 'n' AND repmodel = 't',
                CASE partmethod WHEN 'h' THEN column_to_column_name(logicalrelid, partkey) END
            FROM pg_dist_partition WHERE logicalrelid = $1::oid$sql$, relation::text) AS q(is_copied boolean, key text);
    END IF;
    is_managed := is_managed IS TRUE;
END $$;

-- One copy of each shard, so that replicated shards and reference tables count once. Shards with no copy
-- on an active node come under a NULL host.
CREATE OR REPLACE FUNCTION madpca._nodes_of(relation oid) RETURNS madpca._node[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT q.node FROM madpca._query(current_setting('search_path'), $sql$
        SELECT ROW(nodename, nodeport, groupid = (SELECT groupid FROM pg_dist_local_group),
                   array_agg(format('%s.%I', c.relnamespace::regnamespace, name[cardinality(name)]) ORDER BY shardid)
            )::madpca._node
        FROM (SELECT DISTINCT ON (s.shardid) s.shardid, s.logicalrelid, n.nodename, n.nodeport, n.groupid
              FROM pg_dist_shard s
              LEFT JOIN (pg_dist_placement p JOIN pg_dist_node n USING (groupid))
                  ON p.shardid = s.shardid AND p.shardstate = 1 AND n.isactive AND n.noderole = 'primary'
              WHERE s.logicalrelid = $1::oid ORDER BY s.shardid, n.groupid = 0, p.placementid) AS chosen
        JOIN pg_class c ON c.oid = logicalrelid,
            parse_ident(shard_name(logicalrelid, shardid)) AS name  -- which leaves out the schema if it is public
        GROUP BY nodename, nodeport, groupid ORDER BY nodename, nodeport$sql$, relation::text)
            AS q(node madpca._node));
END $$;

-- Runs each node's query, all at once, and returns their one value each. Citus opens new connections for
-- this, as the current role, outside the caller's transaction.
CREATE OR REPLACE FUNCTION madpca._ask_nodes(nodes madpca._node[], queries text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answers text[] := '{}';
    reply record;
BEGIN
    FOR reply IN
        SELECT * FROM ROWS FROM (unnest(nodes), madpca._query(current_setting('search_path'), format(
            'SELECT success, result FROM master_run_on_worker(%L, %L, %L, true) WITH ORDINALITY ORDER BY ordinality',
            ARRAY(SELECT host FROM unnest(nodes)), ARRAY(SELECT port FROM unnest(nodes)), queries))
                AS (succeeded boolean, answer text))
    LOOP
        IF NOT reply.succeeded THEN
            RAISE external_routine_exception USING
                MESSAGE = format('worker %s:%s failed: %s', reply.host, reply.port, reply.answer),
                DETAIL = 'It holds the shards ' || madpca._list(reply.shards, '') || '.';
        END IF;
        answers := answers || reply.answer;
    END LOOP;
    RETURN answers;
END $$;

-- For each node: whether it has this same madpca, open to the caller; and whether the caller's transaction
-- has written there. Citus labels the connections of a session with its global process id.
CREATE OR REPLACE FUNCTION madpca._node_states(nodes madpca._node[])
RETURNS TABLE (name text, has_madpca boolean, has_own_writes boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    session_id CONSTANT bigint := (
        SELECT id FROM madpca._query(current_setting('search_path'), 'SELECT citus_backend_gpid()')
            AS q(id bigint));
    query text;
BEGIN
    query := format($sql$
        SELECT pg_catalog.jsonb_build_object('has_madpca',
            EXISTS (SELECT FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
                    WHERE p.proname = '_checksum' AND n.nspname = %L AND pg_catalog.has_schema_privilege(n.oid, 'USAGE')
                      AND pg_catalog.pg_get_function_sqlbody(p.oid) ~ %L),
            'has_own_writes', EXISTS (SELECT FROM pg_catalog.pg_stat_activity
                WHERE backend_xid IS NOT NULL AND application_name ~ %L))$sql$,
        (SELECT nspname FROM pg_namespace WHERE oid = madpca._schema()), madpca._checksum(),
        format('^citus_internal gpid=%s([^0-9]|$)', session_id));
    RETURN QUERY
    SELECT format('%s:%s', n.host, n.port), (n.answer::jsonb -> 'has_madpca')::boolean,
        (n.answer::jsonb -> 'has_own_writes')::boolean OR n.is_this_one AND pg_current_xact_id_if_assigned() IS NOT NULL
    FROM unnest(nodes, madpca._ask_nodes(nodes, array_fill(query, ARRAY[cardinality(nodes)])))
        AS n(host, port, is_this_one, shards, answer);
END $$;

CREATE OR REPLACE FUNCTION madpca._lacks_madpca(node_name text) RETURNS text
LANGUAGE sql STABLE
RETURN format('worker %s lacks this version of madpca, or your access to it; run install again', node_name);

-- A statement that runs the given one on every worker, or does nothing where there are none. It needs no
-- function of madpca's, so that uninstall can run it last.
CREATE OR REPLACE FUNCTION madpca._on_workers_sql(statement text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format('DO %L', format('DECLARE target CONSTANT text := %L; statement CONSTANT text := %L; BEGIN %s END',
        (SELECT nspname FROM pg_namespace WHERE oid = madpca._schema()), statement,
        $workers$@include on_workers@$workers$));
END $$;
