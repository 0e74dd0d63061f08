-- The methods "numpy" and "client": chunks are packed into bytes for madpca/kernels/moments.py.

-- Reads the vector that the NumPy code returns: n, rows used and dropped, anchor, shift, gaps, products.
CREATE OR REPLACE FUNCTION madpca._moments_from_vector(
    group_key jsonb, vector float8[], width integer, is_diagonal boolean DEFAULT false) RETURNS madpca._moments
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ROW(group_key, vector[1], vector[2]::bigint, vector[3]::bigint,
        vector[4 : 3 + width], vector[4 + width : 3 + 2 * width], vector[5 + 3 * width :],
        CASE WHEN vector[3] > 0 THEN vector[4 + 2 * width : 4 + 3 * width] END,
        is_diagonal AND width > 1)::madpca._moments;  -- one feature's diagonal is its whole triangle
END $$;

-- A chunk's rows as bytes, in the cheapest form that this server offers.
CREATE OR REPLACE FUNCTION madpca._pack_sql(width integer, is_plain boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cube_schema CONSTANT text := madpca._extension_schema('cube');
BEGIN
    IF madpca._has_numpy() THEN
        RETURN 'madpca._array_bytes(pg_catalog.array_agg(r.x))';
    ELSIF cube_schema IS NOT NULL AND is_plain AND width <= 100 THEN
        RETURN format($sql$pg_catalog.string_agg(%1$s.cube_send(%1$s.cube(r.x)), ''::pg_catalog.bytea)$sql$,
            cube_schema);
    END IF;
    RETURN 'pg_catalog.array_send(pg_catalog.array_replace(pg_catalog.array_agg(r.x), NULL, ''NaN''))';
END $$;

-- The bytes of the chunk c. NumPy fills the gaps, from means that go before the rows.
CREATE OR REPLACE FUNCTION madpca._block_sql(means_sql text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN coalesce(
    'coalesce(pg_catalog.array_send(' || means_sql || '), '''') OPERATOR(pg_catalog.||) c.block', 'c.block');

CREATE OR REPLACE FUNCTION madpca._numpy_kernel(plan madpca._plan) RETURNS madpca._kernel
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    weighted CONSTANT boolean := (source.weight).name IS NOT NULL;
    pack_sql CONSTANT text := madpca._pack_sql(source.width + weighted::integer, NOT source.is_array);
    row_sql text := madpca._row_array_sql(source);
    fill CONSTANT record := madpca._chunk_fill_sql(source, plan.fill);
    kernel madpca._kernel;
BEGIN
    IF pack_sql LIKE '%cube_send%' THEN  -- a cube cannot hold NULL
        row_sql := format('ARRAY[%s]', madpca._commas(madpca._each('coalesce(%s, ''NaN'')',
            madpca._terms(source) || CASE WHEN weighted THEN '{r.w}'::text[] END)));
    END IF;
    kernel.rows_sql := format('(SELECT %s AS x FROM %s r)',
        madpca._commas(madpca._keys(source) || row_sql), madpca._rows_sql(source));
    kernel.row_types := ARRAY[format('x %s[]',
        CASE WHEN weighted THEN 'double precision' ELSE source.features[1].value_type END)];
    kernel.chunk_select := format('SELECT %s AS block', madpca._commas(madpca._keys(source) || pack_sql));
    kernel.group_by := madpca._group_by_sql(source);
    kernel.range_select := format('madpca._moments_from_vector(%s, madpca._numpy_moments(%s, %L), %s)',
        madpca._group_key_sql(source, 'c'), madpca._block_sql(fill.means_sql), weighted, source.width);
    kernel.range_join := fill.join_sql;
    kernel.range_group_by := concat(
        ' WHERE block IS NOT NULL', madpca._group_by_sql(source, 'c'), ' HAVING pg_catalog.count(*) > 0');
    RETURN kernel;
END $$;

-- For the client: a query of (group_key, block). With a cursor, which stays open, it reads the chunks
-- numbered $1 to $2. Without, it reads stripe $1 (from 0) of $2, in one statement and so in one snapshot.
CREATE OR REPLACE FUNCTION madpca._client_scan(plan madpca._plan, OUT query text, OUT rows_cursor refcursor)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fill CONSTANT record := madpca._chunk_fill_sql(plan.source, plan.fill);
    kernel madpca._kernel;
    chunk_pages bigint;
BEGIN
    IF madpca._is_paged(plan) THEN
        chunk_pages := madpca._chunk_pages(plan);
        query := madpca._page_chunks_sql(madpca._numpy_kernel(madpca._for_one_chunk(plan, chunk_pages)),
            format('$1::bigint * %1$s, madpca._last_page(%2$s), $2::bigint * %1$s',
                   chunk_pages, madpca._literal((plan).source.tables)));
    ELSE
        kernel := madpca._numpy_kernel(plan);
        rows_cursor := madpca._open_rows(plan, kernel);
        query := madpca._cursor_chunks_sql(plan, kernel, rows_cursor);
    END IF;
    query := format('SELECT %s::pg_catalog.text, %s AS block FROM %s c%s WHERE block IS NOT NULL',
        madpca._group_key_sql(plan.source, 'c'), madpca._block_sql(fill.means_sql), query, fill.join_sql);
END $$;

-- The checked moments, from the vectors that the client folded: one per key, end to end.
CREATE OR REPLACE FUNCTION madpca._moments_from_client(
    plan madpca._plan, keys text[], widths integer[], vectors float8[]) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN madpca._checked_moments(plan, madpca._merge_groups(plan.source, ARRAY(
        SELECT madpca._moments_from_vector(key::jsonb, madpca._part(vectors, last - size, size), width)
        FROM (SELECT key, width, size, (sum(size) OVER (ORDER BY i))::integer AS last
              FROM unnest(keys, widths) WITH ORDINALITY AS part(key, width, i),
                  LATERAL (VALUES (4 + 3 * width + madpca._triangle(width, width))) AS v(size)) AS parts)));
END $$;
