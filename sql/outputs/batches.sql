-- Filling a linked column. A row is done when that column is not NULL, so an interrupted run leaves no state but
-- the column itself. With row_security off, a policy that would hide rows is an error.

-- Runs one of madpca's own updates of a filled column, whose values the triggers need not check.
CREATE OR REPLACE FUNCTION madpca._update_scores(
    caller_path text, statement text, fits madpca._fits[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    written bigint;
BEGIN
    PERFORM set_config('madpca.filling', 'on', true);
    written := madpca._execute(caller_path, statement, fits);
    PERFORM set_config('madpca.filling', '', true);
    RETURN written;
END $$;

-- Computes the scores of the rows t that rows_clause selects, and writes those that are missing or wrong.
-- It takes one table at a time: through a parent, each row would be sought in every partition.
CREATE OR REPLACE FUNCTION madpca._write_scores(link madpca._link, caller_path text, rows_clause text)
RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_tidscan = on
SET jit = off AS $$
DECLARE
    rows_sql CONSTANT text := format('(SELECT t.ctid, %s FROM ONLY %s t %s)',
        madpca._commas(madpca._each('t.%I', link.inputs)), link.relation, rows_clause);
    has_rows boolean;
    stored record;
    columns madpca._column[];
    source madpca._source;
BEGIN
    EXECUTE 'SELECT EXISTS ' || rows_sql INTO has_rows;
    IF NOT has_rows THEN
        RETURN 0;
    END IF;
    stored := madpca._read_model(link.model);
    columns := madpca._columns(link.relation);
    source := madpca._linked_source(stored.model, link, columns);
    source.from_sql := rows_sql;
    RETURN madpca._update_scores(caller_path, format($sql$
        WITH scored AS MATERIALIZED (%1$s)
        UPDATE ONLY %2$s t SET %3$I = s.scores FROM scored s
        WHERE t.ctid = s.tid AND CASE WHEN t.%3$I IS NULL THEN s.scores IS NOT NULL
                                      ELSE NOT madpca._scores_agree(%4$s, s.scores, %5$L) END$sql$,
        madpca._results_sql(madpca._scored(
            madpca._scorer_for(stored.model, stored.fits, source, 'scores', '{t.ctid}')), '{tid}'),
        link.relation, link.column_name,
        (SELECT value_sql FROM unnest(madpca._as_features(columns)) WHERE name = link.column_name),
        source.features[1].layout), stored.fits);
END $$;

-- Fills the rows of one table that meet the condition and lack scores. It waits for no row, since an application
-- could deadlock with the locks that it holds on others. A table without the root's triggers is left alone.
CREATE OR REPLACE FUNCTION madpca._fill_rows(
    root madpca._link, part oid, caller_path text, condition text) RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link CONSTANT madpca._link := madpca._link_of(part, root.column_name);
BEGIN
    IF link.digest IS DISTINCT FROM root.digest THEN
        RETURN 0;
    END IF;
    RETURN madpca._write_scores(link, caller_path,
        format('WHERE t.%I IS NULL AND %s FOR NO KEY UPDATE SKIP LOCKED', link.column_name, condition));
END $$;

-- The page ranges of each table in turn.
CREATE OR REPLACE FUNCTION madpca._batches(relation oid, caller_path text, batch_rows integer)
RETURNS TABLE (part regclass, pages int8range)
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    page_count bigint;
    row_count float8;
    step bigint;
BEGIN
    FOR part IN SELECT oid FROM madpca._family(relation) WHERE relkind = 'r' AND batch_rows IS NOT NULL LOOP
        page_count := (madpca._page_counts(ARRAY[part::oid]))[1];
        CONTINUE WHEN page_count = 0;
        row_count := madpca._explain(caller_path, 'SELECT FROM ONLY ' || part) ->> 'Plan Rows';
        step := ceil(batch_rows::float8 * page_count / greatest(row_count, 1));
        RETURN QUERY SELECT part, int8range(page, least(page + step, page_count))
        FROM generate_series(0, page_count - 1, step) AS page;
    END LOOP;
END $$;

-- Fills a range of pages, or the rest: the rows that the other batches skipped, or that moved. Returns the rows written.
CREATE OR REPLACE FUNCTION madpca._fill_batch(
    name text, relation regclass, output text, caller_path text, part regclass, pages int8range, is_rest boolean)
RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off AS $$
DECLARE
    lacking_sql CONSTANT text := format('FROM %s t WHERE t.%I IS NULL', relation, output);
    link madpca._link;
    in_part bigint;
    lacking bigint := 0;
    written bigint := 0;
BEGIN
    IF part <> relation AND madpca._qualified(part) IS NULL THEN  -- a partition that was dropped meanwhile
        RETURN 0;
    END IF;
    -- The lock keeps the link as it is until this batch ends. An old snapshot still shows one that was dropped
    -- before that, but pg_describe_object does not.
    PERFORM madpca._lock_patiently(format('LOCK TABLE ONLY %s, ONLY %s IN ROW EXCLUSIVE MODE', relation, part));
    link := madpca._link_of(relation, output);
    IF link.model IS DISTINCT FROM name OR link.digest IS NULL
        OR pg_describe_object('pg_constraint'::regclass, link.constraint_id, 0) IS NULL
    THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format(
            'column "%s" of %s was taken from model "%s" while it was being filled', output, relation, name);
    END IF;
    PERFORM madpca._check_digest(link, madpca._stored_digest(name));
    IF NOT is_rest THEN
        RETURN madpca._fill_rows(link, part, caller_path,
            madpca._page_range_sql('t.ctid', lower(pages)::text, upper(pages)::text));
    END IF;
    PERFORM madpca._lock_patiently(format('LOCK TABLE %s IN ROW EXCLUSIVE MODE', link.relation),
        format('SELECT count(*) FROM (SELECT %s FOR NO KEY UPDATE) t', lacking_sql));
    FOR part, in_part IN EXECUTE format('SELECT t.tableoid, count(*) %s GROUP BY 1', lacking_sql) LOOP
        lacking := lacking + in_part;
        written := written + madpca._fill_rows(link, part, caller_path, 'true');
    END LOOP;
    IF lacking > written THEN
        RAISE NOTICE '% kept NULL, for a missing value%', madpca._counted(lacking - written, 'row'),
            CASE WHEN (madpca._find_model(link.model)).options -> 'group_by' <> '[]'
                 THEN ' or an unknown group' ELSE '' END;
    END IF;
    RETURN written;
@include short_errors@
END $$;
