-- Rows as blocks of bytes for madpca/kernels/wide.py. No query here has a term per element of an array.

CREATE OR REPLACE FUNCTION madpca._is_sparse(source madpca._source) RETURNS boolean
LANGUAGE sql STABLE
RETURN (source).features[1].sparse_sql IS NOT NULL;

-- Whether the plan's kernel does without NumPy.
CREATE OR REPLACE FUNCTION madpca._in_plain_sql(plan madpca._plan) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (plan).kernel.chunk_form <> 'bytes';

-- A wide solver needs NumPy or else plain SQL, to which cube adds nothing.
CREATE OR REPLACE FUNCTION madpca._with_wide_method(plan madpca._plan) RETURNS madpca._plan
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    plan := madpca._with_kernel(plan, coalesce((
        SELECT method FROM madpca._kernels(plan) WHERE chunk_form = 'bytes'
            AND (plan).options.method IN (method, CASE WHEN is_installed AND NOT in_client THEN 'auto' END)
        LIMIT 1), 'aggregates'));
    plan.workers := 1;
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION madpca._layout(plan madpca._plan) RETURNS madpca._row_layout
LANGUAGE sql STABLE
RETURN ROW((plan).source.width, (plan).options.weights IS NOT NULL, madpca._is_sparse(plan.source),
           (plan).fills_gaps)::madpca._row_layout;

-- A subquery of the group keys and x, which is of type row_type; and the aggregate that packs x.
CREATE OR REPLACE FUNCTION madpca._wide_rows(
    plan madpca._plan, OUT rows_sql text, OUT row_type text, OUT pack_sql text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source madpca._source := plan.source;
    weighted CONSTANT boolean := (source.weight).name IS NOT NULL;
    stays_sparse CONSTANT boolean := madpca._is_sparse(source) AND NOT madpca._in_plain_sql(plan);
    row_sql text := madpca._row_array_sql(source);
BEGIN
    IF stays_sparse THEN
        source.features[1].value_sql := source.features[1].sparse_sql;
        source.is_array := false;
        row_sql := format($sql$
            CASE WHEN r.x1 IS NULL THEN pg_catalog.decode('000000000000000000000000', 'hex')
                 WHEN madpca._sparse_length(r.x1) = %s OR madpca._refuse_shape(pg_catalog.array_fill(
                     true, ARRAY[madpca._sparse_length(r.x1)]), %s, %L) IS NULL THEN r.x1
            END OPERATOR(pg_catalog.||) pg_catalog.float8send(%s)$sql$,
            source.width, source.width, source.features[1].name,
            CASE WHEN weighted THEN 'coalesce(r.w, ''NaN'')' ELSE '1' END);
        row_type := 'pg_catalog.bytea';
        pack_sql := 'pg_catalog.string_agg(r.x, ''''::pg_catalog.bytea)';
    ELSE
        row_type := CASE WHEN weighted THEN 'double precision' ELSE source.features[1].value_type END || '[]';
        pack_sql := format(CASE WHEN (plan).kernel.in_client THEN '%s' ELSE 'madpca._numpy_cells(%s)' END,
                           madpca._pack_sql());
    END IF;
    rows_sql := format('(SELECT %s AS x FROM %s r)', madpca._commas(madpca._keys(source) || row_sql),
        CASE WHEN stays_sparse THEN madpca._fenced('{r.*}', madpca._rows_sql(source) || ' r')
             ELSE madpca._rows_sql(source) END);
END $$;

-- Reads at least least_bytes from a cursor, or what is left. At its end, returns NULL and rewinds it.
CREATE OR REPLACE FUNCTION madpca._next_block(
    caller_path text, rows_cursor refcursor, fetch_sql text, least_bytes integer) RETURNS bytea
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET work_mem = '64MB'
SET synchronize_seqscans = off AS $$
DECLARE
    parts bytea[] := '{}';
    part bytea;
    size integer := 0;
BEGIN
    WHILE size < least_bytes LOOP
        SELECT block INTO part FROM madpca._query(caller_path, fetch_sql, workers => 0) AS q(block bytea);
        EXIT WHEN part IS NULL;
        IF size = 0 AND length(part) >= least_bytes THEN
            RETURN part;
        END IF;
        parts := parts || part;
        size := size + length(part);
    END LOOP;
    IF size = 0 THEN
        MOVE ABSOLUTE 0 FROM rows_cursor;
    END IF;
    RETURN (SELECT string_agg(p, '') FROM unnest(parts) AS p);
END $$;

-- Opens a cursor over the rows, so that every pass sees one snapshot.
CREATE OR REPLACE FUNCTION madpca._open_blocks(plan madpca._plan) RETURNS refcursor
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off SET cursor_tuple_fraction = 1
SET synchronize_seqscans = off AS $$
DECLARE
    query CONSTANT text := format('SELECT r.x FROM %s r', (madpca._wide_rows(plan)).rows_sql);
    rows_cursor refcursor;
BEGIN
    PERFORM set_config('search_path', (plan).source.caller_path, true);
    OPEN rows_cursor SCROLL FOR EXECUTE query;
    RETURN rows_cursor;
END $$;

-- The query of that cursor's next block.
CREATE OR REPLACE FUNCTION madpca._next_block_sql(plan madpca._plan, rows_cursor refcursor) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wide CONSTANT record := madpca._wide_rows(plan);
    is_sparse CONSTANT boolean := madpca._is_sparse(plan.source);
    -- A block exists about eight times over, in the eighth of the memory that is set aside for it.
    block_bytes CONSTANT integer := least(madpca._data_mb(plan.options) / 64, 16) * 2 ^ 20;
    -- A sparsevec has at most 16,000 entries. Most have few, so its fetches are joined until they fill a block.
    fetched_rows CONSTANT integer := greatest(1, block_bytes / 8 / CASE WHEN is_sparse
        THEN least((plan).source.width, 16000) + 3 ELSE (plan).source.width + 3 END);
BEGIN
    RETURN format('SELECT madpca._next_block(%L, %L, %L, %s) AS block',
        (plan).source.caller_path, rows_cursor,
        format('SELECT %s FROM madpca._fetch(%L) AS r(x %s)',
               wide.pack_sql, format('FETCH %s FROM %I', fetched_rows, rows_cursor::text), wide.row_type),
        CASE WHEN is_sparse THEN block_bytes / 2 ELSE 1 END);
END $$;
