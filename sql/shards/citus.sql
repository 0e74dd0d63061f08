-- Citus: each worker runs madpca's own scan over its shards, and answers with moments as text.
-- The table's shell on the coordinator is never read: it may still hold the rows from before it was distributed.

-- Why the workers would not see the rows that the caller sees, or NULL if they would.
CREATE OR REPLACE FUNCTION @extschema@._citus_obstacle(source @extschema@._source) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nodes CONSTANT @extschema@._node[] := @extschema@._nodes_of(source.relation);
BEGIN
    IF NOT @extschema@._is_open_to_caller(source, source.relation) THEN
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
                    ELSE @extschema@._lacks_madpca(name) END
        FROM @extschema@._node_states(nodes) WHERE has_own_writes OR NOT has_madpca LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION @extschema@._part_answer(part @extschema@._plan, wants_means boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN CASE WHEN wants_means THEN @extschema@._part_means(part.source)::text
                ELSE @extschema@._scan_by_method(part)::text END;
END $$;

-- Runs on a worker. Citus passes on only the text of an error, so those about the data travel as values.
CREATE OR REPLACE FUNCTION @extschema@._work_on_shards(plan @extschema@._plan, shards regclass[], wants_means boolean)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    hint text;
BEGIN
    RETURN jsonb_build_object(
        'answer', @extschema@._part_answer(@extschema@._plan_part(plan, shards::oid[]), wants_means));
EXCEPTION WHEN data_exception THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN jsonb_build_object('code', SQLSTATE, 'message', SQLERRM, 'hint', hint);
END $$;

-- Each worker's array of moments, or of means, as text.
CREATE OR REPLACE FUNCTION @extschema@._ask_workers(plan @extschema@._plan, wants_means boolean) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nodes CONSTANT @extschema@._node[] := @extschema@._nodes_of((plan).source.relation);
    plan_sql CONSTANT text := @extschema@._literal(plan);
    reply jsonb;
BEGIN
    FOREACH reply IN ARRAY @extschema@._ask_nodes(nodes, ARRAY(
        SELECT format('SELECT @extschema@._work_on_shards(%s, %L, %L)', plan_sql, shards, wants_means)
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

CREATE OR REPLACE FUNCTION @extschema@._citus_moments(plan @extschema@._plan) RETURNS @extschema@._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options @extschema@._options := plan.options;
    fills_gaps CONSTANT boolean := options.missing = 'mean';
    scan @extschema@._plan;
    moments @extschema@._moments[] := '{}';
BEGIN
    options.missing := NULL;  -- the means come from all the workers, not from _scans
    options.progress := false;
    plan.options := options;
    FOR scan IN SELECT * FROM @extschema@._scans(plan) LOOP
        IF fills_gaps THEN
            scan.fill := @extschema@._pool_means(scan.source, ARRAY(
                SELECT v FROM @extschema@._ask_workers(scan, true) AS answer,
                    unnest(answer::@extschema@._group_values[]) AS v));
        END IF;
        moments := moments || ARRAY(
            SELECT m FROM @extschema@._ask_workers(scan, false) AS answer, unnest(answer::@extschema@._moments[]) AS m);
    END LOOP;
    RETURN moments;
END $$;
