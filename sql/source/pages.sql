-- Whether a source can be read by page range, which lets workers share it out.

-- The rows on the pages from first_page up to, and not including, end_page.
CREATE OR REPLACE FUNCTION madpca._page_range_sql(tid_sql text, first_page text, end_page text) RETURNS text
LANGUAGE sql STABLE
RETURN format($sql$%1$s >= pg_catalog.format('(%%s,0)', %2$s)::pg_catalog.tid
    AND %1$s < pg_catalog.format('(%%s,0)', %3$s)::pg_catalog.tid$sql$, tid_sql, first_page, end_page);

CREATE OR REPLACE FUNCTION madpca._page_counts(tables oid[]) RETURNS bigint[]
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT pg_relation_size(t) / current_setting('block_size')::bigint FROM unnest(tables) AS t);
END $$;

-- Call it after the snapshot is taken: every row that the snapshot sees is then on a page up to this one.
CREATE OR REPLACE FUNCTION madpca._last_page(tables oid[]) RETURNS bigint
LANGUAGE sql VOLATILE
RETURN (SELECT greatest(max(n) - 1, 0) FROM unnest(madpca._page_counts(tables)) AS n);

-- A view's definition with the row's address and table as two more columns. That runs with the caller's rights, not
-- the owner's, so it is offered only for one table with no policy, and with no function of the user's.
CREATE OR REPLACE FUNCTION madpca._addressed_view_sql(view oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3
SET DateStyle = 'ISO' AS $$
BEGIN
    IF NOT has_table_privilege(view, 'SELECT') OR (
        SELECT count(DISTINCT c.oid) <> 1 OR bool_or(c.relrowsecurity OR c.relkind NOT IN ('r', 'p', 'm'))
            OR bool_or(d.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass))
        FROM pg_rewrite r
        JOIN pg_depend d ON d.classid = r.tableoid AND d.objid = r.oid
        LEFT JOIN pg_class c ON c.tableoid = d.refclassid AND c.oid = d.refobjid AND c.oid <> view
        WHERE r.ev_class = view AND r.rulename = '_RETURN')
    THEN
        RETURN NULL;
    END IF;
    RETURN '(SELECT ctid AS madpca_ctid, tableoid, ' || substring(pg_get_viewdef(view) FROM '^ *SELECT (.*);$') || ')';
END $$;

CREATE OR REPLACE FUNCTION madpca._used_columns_sql(source madpca._source) RETURNS text
LANGUAGE sql STABLE
RETURN madpca._commas(madpca._each('t.%I', madpca._used_columns(source)));

-- Returns paged with its tables filled in, or source if the planner would not read paged by ranges of its tid_sql.
-- It asks the planner rather than the catalog: foreign, distributed and columnar tables, hypertables, and views that
-- do more than filter one table, all show up as something other than scans of page ranges.
CREATE OR REPLACE FUNCTION madpca._if_paged(paged madpca._source, source madpca._source)
RETURNS madpca._source
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_tidscan = on SET max_parallel_workers_per_gather = 1 AS $$
DECLARE
    force_parallel CONSTANT text := CASE WHEN current_setting('server_version_num')::integer < 160000
                                         THEN 'force_parallel_mode' ELSE 'debug_parallel_query' END;
    was_forced CONSTANT text := current_setting(force_parallel);
    plan jsonb;
BEGIN
    BEGIN
        -- Forced, the planner puts a Gather on top exactly when the whole query is safe in a worker.
        PERFORM set_config(force_parallel, 'on', true);
        plan := madpca._explain(paged.caller_path, format('SELECT %s, t.tableoid FROM %s t WHERE %s',
            madpca._used_columns_sql(source), paged.from_sql,
                madpca._page_range_sql(paged.tid_sql, '0', '1')));
        PERFORM set_config(force_parallel, was_forced, true);
    -- TimescaleDB raises an internal error when asked for the addresses of compressed rows.
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR internal_error THEN
        RETURN source;
    END;

    paged.is_parallel := plan ->> 'Node Type' = 'Gather';
    -- Unlike to_regclass, this needs no right to use a table's schema.
    SELECT array_agg(c.oid) FILTER (WHERE c.oid IS NOT NULL) INTO paged.tables
    FROM jsonb_path_query(plan, 'strict $.** ? (exists (@."Node Type"))') AS node
    LEFT JOIN LATERAL (
        SELECT oid, relam FROM pg_class WHERE relname = (node ->> 'Relation Name')::name AND relnamespace = CASE
            WHEN node ->> 'Schema' = 'pg_temp' THEN pg_my_temp_schema()
            ELSE (SELECT oid FROM pg_namespace WHERE nspname = (node ->> 'Schema')::name) END LIMIT 1) AS c ON true
    HAVING bool_and(CASE node ->> 'Node Type'
        WHEN 'Tid Range Scan' THEN c.relam IS NOT DISTINCT FROM (SELECT oid FROM pg_am WHERE amname = 'heap')
        ELSE node ->> 'Node Type' IN ('Gather', 'Append', 'Result', 'Subquery Scan') END);
    RETURN CASE WHEN paged.tables IS NULL THEN source ELSE paged END;
END $$;

CREATE OR REPLACE FUNCTION madpca._with_pages(source madpca._source) RETURNS madpca._source
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    paged madpca._source := source;
BEGIN
    paged.tid_sql := 't.ctid';
    IF (SELECT relkind FROM pg_class WHERE oid = source.relation) = 'v' THEN
        paged.from_sql := madpca._addressed_view_sql(source.relation);
        paged.tid_sql := 't.madpca_ctid';
        paged.caller_path := current_setting('search_path');  -- which the definition was written for
    END IF;
    RETURN CASE WHEN paged.from_sql IS NULL THEN source ELSE madpca._if_paged(paged, source) END;
END $$;
