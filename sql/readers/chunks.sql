-- What the readers "pages" and "cursor" share: the size of a chunk, and running a kernel over a range of chunks.
-- Chunks bound the memory, and the rounding error of plain sums, which grows with the number of terms.

-- Kernels that hold a chunk in memory would get a few rows of each of many groups, so those are sorted.
CREATE OR REPLACE FUNCTION madpca._is_sorted(plan madpca._plan) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (plan).group_count > 200 AND (plan).kernel.chunk_form <> 'stream';

-- A chunk exists several times over as it is built, copied and centred. Plain SQL makes the most copies.
CREATE OR REPLACE FUNCTION madpca._rows_in_memory(plan madpca._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN madpca._scan_mb(plan) * 2 ^ 20 / ((plan).source.width + 4)
    / CASE WHEN (plan).kernel.chunk_form = 'bytes' OR (plan).source.features[1].layout = 'vector' THEN 64 ELSE 112 END;

CREATE OR REPLACE FUNCTION madpca._chunk_rows(plan madpca._plan) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN greatest(1, least(262144, madpca._rows_in_memory(plan), greatest(
    (plan).kernel.chunk_rows, CASE WHEN madpca._is_sorted(plan) THEN 16384 ELSE 1000 * (plan).group_count END)));

CREATE OR REPLACE FUNCTION madpca._report_progress(share float8) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE INFO USING MESSAGE = share, ERRCODE = '01P99';
END $$;

-- Not pinned: it runs in workers, which inherit the caller's path and may not set one. The cost makes a
-- UNION ALL of calls a Parallel Append. Joins with per-group numbers are always best hashed.
CREATE OR REPLACE FUNCTION madpca._scan_range(query text, first bigint, last bigint, share float8)
RETURNS SETOF madpca._moments
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1e9 ROWS 1
SET enable_seqscan = off SET enable_tidscan = on SET enable_nestloop = off SET enable_mergejoin = off
SET enable_sort = off SET enable_memoize = off SET jit = off AS $$
BEGIN
    RETURN QUERY EXECUTE query USING first, last;
    PERFORM madpca._report_progress(share);
END $$;

CREATE OR REPLACE FUNCTION madpca._write_kernel(
    plan madpca._plan, anchors madpca._group_values[], OUT sql madpca._kernel_sql)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT * FROM %s($1, $2)', (plan).kernel.write_sql) INTO sql USING plan, anchors;
END $$;

-- The query of one chunk, whose rows come from from_sql.
CREATE OR REPLACE FUNCTION madpca._chunk_sql(source madpca._source, sql madpca._kernel_sql, from_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format('SELECT %s FROM %s %s',
    madpca._commas(madpca._keys(source, 'r') || (sql).chunk_columns), from_sql, madpca._group_by_sql(source));

-- The query of each group's moments in a range of chunks.
CREATE OR REPLACE FUNCTION madpca._range_sql(source madpca._source, chunks madpca._chunks) RETURNS text
LANGUAGE sql STABLE
RETURN format('SELECT (m).* FROM %s q', madpca._fenced(ARRAY[(chunks).select_sql || ' AS m'],
    (chunks).from_sql || madpca._group_by_sql(source, 'c') || ' HAVING pg_catalog.count(*) > 0'));
