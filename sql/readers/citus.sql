-- The reader "citus": each worker runs madpca's own scan over its shards, and answers with moments as text.
-- The table's shell on the coordinator is never read: it may still hold the rows from before it was distributed.

-- Why the workers would not see the rows that the caller sees, or NULL if they would.
CREATE OR REPLACE FUNCTION madpca._citus_obstacle(source madpca._source) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nodes CONSTANT madpca._node[] := madpca._nodes_of(source.relation);
BEGIN
    IF NOT madpca._is_open_to_caller(source, source.relation) THEN
        RETURN 'row security applies to it';
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RETURN 'the workers must be read in the snapshots of this transaction';
    ELSIF nodes = '{}' OR EXISTS (SELECT FROM unnest(nodes) WHERE host IS NULL)
        OR current_setting('citus.use_secondary_nodes') <> 'never'
    THEN
        RETURN 'not all its shards are on active primary nodes';
    END IF;
    RETURN (
        SELECT CASE WHEN has_own_writes THEN format('this transaction has uncommitted writes on %s', name)
                    ELSE madpca._lacks_madpca(name) END
        FROM madpca._node_states(nodes) WHERE has_own_writes OR NOT has_madpca LIMIT 1);
END $$;

-- Runs on a worker. Citus passes on only the text of an error, so those about the data travel as values.
CREATE OR REPLACE FUNCTION madpca._work_on_shards(plan madpca._plan, shards regclass[], wants_means boolean)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    part madpca._plan;
    hint text;
BEGIN
    part := madpca._plan_part(plan, shards::oid[]);
    RETURN jsonb_build_object('answer',
        CASE WHEN wants_means THEN madpca._column_means(part.source)::text ELSE madpca._local_moments(part)::text END);
EXCEPTION WHEN data_exception THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN jsonb_build_object('code', SQLSTATE, 'message', SQLERRM, 'hint', hint);
END $$;

-- Each worker's array of moments, or of means, as text.
CREATE OR REPLACE FUNCTION madpca._ask_workers(plan madpca._plan, wants_means boolean) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nodes CONSTANT madpca._node[] := madpca._nodes_of((plan).source.relation);
    plan_sql CONSTANT text := madpca._literal(plan);
    reply jsonb;
BEGIN
    FOREACH reply IN ARRAY madpca._ask_nodes(nodes, ARRAY(
        SELECT format('SELECT madpca._work_on_shards(%s, %L, %L)', plan_sql, shards, wants_means)
        FROM unnest(nodes)))::jsonb[]
    LOOP
        IF reply ->> 'hint' <> '' THEN
            RAISE USING ERRCODE = reply ->> 'code', MESSAGE = reply ->> 'message', HINT = reply ->> 'hint';
        ELSIF reply ? 'code' THEN
            RAISE USING ERRCODE = reply ->> 'code', MESSAGE = reply ->> 'message';
        END IF;
        RETURN NEXT reply ->> 'answer';
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION madpca._citus_moments(plan madpca._plan) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    plan.options.progress := false;
    IF plan.fills_gaps THEN
        plan.fill := madpca._pool_means(plan.source, ARRAY(
            SELECT v FROM madpca._ask_workers(plan, true) AS answer, unnest(answer::madpca._means[]) AS v));
    END IF;
    RETURN ARRAY(SELECT m FROM madpca._ask_workers(plan, false) AS answer, unnest(answer::madpca._moments[]) AS m);
END $$;
