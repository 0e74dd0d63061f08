-- The kernels "numpy" and "client": chunks are packed into bytes for madpca/kernels/moments.py.

-- Reads the vector that the NumPy code returns: n, rows used and dropped, anchor, shift, gaps, products.
-- A summary has each feature's sum of squares for the products, which for a single feature is the whole matrix.
CREATE OR REPLACE FUNCTION madpca._moments_from_vector(
    group_key jsonb, vector float8[], width integer, is_summary boolean DEFAULT false) RETURNS madpca._moments
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ROW(group_key, vector[1], vector[2]::bigint, vector[3]::bigint,
        vector[4 : 3 + width], vector[4 + width : 3 + 2 * width], vector[5 + 3 * width :],
        CASE WHEN vector[3] > 0 THEN vector[4 + 2 * width : 4 + 3 * width] END, is_summary AND width > 1);
END $$;

-- The aggregate that packs a chunk's arrays r.x into bytes.
CREATE OR REPLACE FUNCTION madpca._pack_sql() RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN madpca._has_numpy() THEN 'madpca._array_bytes(pg_catalog.array_agg(r.x))'
    ELSE 'pg_catalog.array_send(pg_catalog.array_replace(pg_catalog.array_agg(r.x), NULL, ''NaN''))' END;

-- Selects each chunk's bytes, and leaves them to be folded. NumPy fills gaps from means that go before the rows.
CREATE OR REPLACE FUNCTION madpca._packing_kernel(plan madpca._plan, anchors madpca._group_values[])
RETURNS madpca._kernel_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    weight CONSTANT text := CASE WHEN (source.weight).name IS NOT NULL THEN 'r.w' END;
    cube_schema CONSTANT text := madpca._extension_schema('cube');
    fill CONSTANT record := madpca._chunk_fill_sql(source, plan.fill);
    row_sql text := madpca._row_array_sql(source);
    pack_sql text := madpca._pack_sql();
    sql madpca._kernel_sql;
BEGIN
    -- Cubes are cheaper to send than arrays, but hold no NULL and at most 100 values.
    IF cube_schema IS NOT NULL AND NOT source.is_array AND source.width + num_nonnulls(weight) <= 100
        AND NOT madpca._has_numpy()
    THEN
        row_sql := format('ARRAY[%s]', madpca._commas(
            madpca._each('coalesce(%s, ''NaN'')', array_remove(madpca._terms(source) || weight, NULL))));
        pack_sql := format(
            'pg_catalog.string_agg(%1$s.cube_send(%1$s.cube(r.x)), ''''::pg_catalog.bytea)', cube_schema);
    END IF;
    sql.rows_sql := format('(SELECT %s AS x FROM %s r)',
        madpca._commas(madpca._keys(source) || row_sql), madpca._rows_sql(source));
    sql.row_types := ARRAY[format('x %s[]',
        CASE WHEN weight IS NULL THEN source.features[1].value_type ELSE 'double precision' END)];
    sql.chunk_columns := ARRAY[pack_sql || ' AS block'];
    sql.range_select := concat(
        'coalesce(pg_catalog.array_send(' || fill.means_sql || '), '''') OPERATOR(pg_catalog.||) ', 'c.block');
    sql.range_clauses := concat(fill.join_sql, ' WHERE c.block IS NOT NULL');
    RETURN sql;
END $$;

CREATE OR REPLACE FUNCTION madpca._numpy_kernel(plan madpca._plan, anchors madpca._group_values[])
RETURNS madpca._kernel_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql madpca._kernel_sql := madpca._packing_kernel(plan, anchors);
BEGIN
    sql.range_select := format('madpca._moments_from_vector(%s, madpca._numpy_moments(%s, %L), %s)',
        madpca._group_key_sql(plan.source, 'c'), sql.range_select, (plan).source.weight.name IS NOT NULL,
        (plan).source.width);
    RETURN sql;
END $$;
