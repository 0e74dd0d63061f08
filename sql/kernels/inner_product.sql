-- The kernel "inner_product", for pgvector's types. A chunk is centred and transposed into one unit vector per
-- feature, so inner_product gives correlations, and single precision can neither cancel nor overflow.

-- The vectors less their mean, one a row. The mean is anchor + shift, which holds more digits than a real.
CREATE OR REPLACE FUNCTION madpca._centred_vectors(
    vectors anyarray, OUT anchor float8[], OUT shift float8[], OUT deviations real[])
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format($sql$
        WITH rough AS MATERIALIZED (SELECT %1$s.avg(x) AS anchor FROM (SELECT unnest($1) AS x) AS given),
        near AS NOT MATERIALIZED (SELECT %1$s.vector_sub(unnest($1), (SELECT anchor FROM rough)) AS x),
        fine AS MATERIALIZED (SELECT %1$s.avg(x) AS shift FROM near)
        SELECT anchor::real[]::float8[], shift::real[]::float8[],
            ARRAY(SELECT %1$s.vector_sub(x, shift)::real[] FROM near)
        FROM rough, fine$sql$, madpca._extension_schema('vector'))
    INTO anchor, shift, deviations USING vectors;
END $$;

-- A query of the matrix $1: for each column i, its norm, and its unit vector cut into pieces.
-- The planner copies $1 at each mention, so there is only one.
CREATE OR REPLACE FUNCTION madpca._unit_columns_sql(home text, rows integer, width integer, pieces integer)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    piece_rows CONSTANT integer := ceil(rows / pieces::float8);
BEGIN
    RETURN format($sql$
        SELECT i, norm,
            ARRAY(SELECT %1$s.subvector(unit, start, %4$s) FROM generate_series(1, %2$s, %4$s) AS start) AS pieces
        FROM (SELECT i, %1$s.vector_norm(whole) AS norm, %1$s.l2_normalize(whole) AS unit FROM (
            SELECT i, %5$s AS whole FROM (
                SELECT i, ARRAY(SELECT ARRAY[%6$s]::%1$s.vector
                    FROM generate_series(0, %2$s - 1, %4$s) AS start) AS parts
                FROM (SELECT $1 AS matrix, generate_series(1, %3$s) AS i) AS given OFFSET 0
            ) AS cut OFFSET 0) AS joined OFFSET 0) AS scaled$sql$,
        home, rows, width, piece_rows,
        array_to_string(madpca._numbered('parts[#]', pieces), format(' OPERATOR(%s.||) ', home)),
        madpca._commas(madpca._numbered('coalesce(matrix[start + #][i], 0)', piece_rows)));
END $$;

-- The triangle of earlier products, if any, plus those of the columns of deviations.
CREATE OR REPLACE FUNCTION madpca._inner_products(deviations real[], earlier float8[], OUT products float8[])
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET enable_nestloop = on AS $$
DECLARE
    home CONSTANT text := madpca._extension_schema('vector');
    -- inner_product adds in single precision. Pieces of up to 1,024 rows keep its error under 1e-5.
    pieces CONSTANT integer := ceil(array_length(deviations, 1) / 1024.0);
    -- So many features a stay in the CPU's cache while the features b stream past.
    tile CONSTANT integer := least(array_length(deviations, 2), 16);
    a_columns text[];
    a_products text[];
BEGIN
    FOR a IN 1 .. tile LOOP
        a_columns := a_columns || format('norms[%1$s] AS norm%1$s', a)
            || madpca._numbered(format('pieces[%1$s][#] AS p%1$s_#', a), pieces);
        a_products := a_products || format(
            'CASE WHEN a.before + %1$s <= a.last THEN (array_agg(a.norm%1$s * b.norm * %2$s))[:a.before + %1$s] END',
            a, madpca._sum_sql(ARRAY(SELECT format('%s.inner_product(a.p%s_%s, b.p%s)', home, a, piece, piece)
                                     FROM generate_series(1, pieces) AS piece)));
    END LOOP;
    EXECUTE format($sql$
        WITH units AS MATERIALIZED (%1$s),
        tiles AS (
            SELECT min(i) - 1 AS before, max(i) AS last, array_agg(norm ORDER BY i) AS norms,
                array_agg(pieces ORDER BY i) AS pieces
            FROM units GROUP BY (i - 1) / %2$s ORDER BY (i - 1) / %2$s)
        SELECT ARRAY(
            SELECT added + coalesce(known, 0) FROM (
                SELECT unnest(t.products) AS added,
                    unnest($2[a.before * (a.before + 1) / 2 + 1 : a.last * (a.last + 1) / 2]) AS known
                FROM (SELECT before, last, %3$s FROM tiles OFFSET 0) AS a,
                    LATERAL (SELECT %5$s AS products
                        FROM (SELECT norm, %4$s FROM units LIMIT a.last) AS b) AS t) AS u)$sql$,
        madpca._unit_columns_sql(home, array_length(deviations, 1), array_length(deviations, 2), pieces),
        tile, madpca._commas(a_columns), madpca._commas(madpca._numbered('pieces[#] AS p#', pieces)),
        array_to_string(a_products, ' || '))
    INTO products USING deviations, earlier;
END $$;

-- Adds a chunk to the moments so far. A pass of _merge over the triangle would cost a third as much as the chunk,
-- so the distance between the two means joins the chunk as one more row, which has the same effect.
CREATE OR REPLACE FUNCTION madpca._fold_vectors(
    m madpca._moments, group_key jsonb, vectors anyarray, dropped bigint, width integer)
RETURNS madpca._moments
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_rows CONSTANT integer := 8000;  -- a transposed vector holds 16,000
    -- A vector has all its values or none.
    gaps CONSTANT madpca._moments := ROW(group_key, 0, 0, dropped, NULL, NULL, NULL,
        CASE WHEN dropped > 0 THEN array_fill(dropped::float8, ARRAY[width]) END, false);
    part record;
    added integer;
    distance_row real[];
BEGIN
    m := coalesce(madpca._merge_two(m, gaps), gaps);
    FOR start IN 1 .. coalesce(cardinality(vectors), 0) BY most_rows LOOP
        part := madpca._centred_vectors(vectors[start : start + most_rows - 1]);
        added := array_length(part.deviations, 1);
        IF m.n = 0 THEN
            m.anchor := part.anchor;
            m.shift := part.shift;
        END IF;
        SELECT array_agg(shift + distance * added / (m.n + added)),
            array_agg(madpca._single(distance * sqrt(m.n * added / (m.n + added))))
        INTO m.shift, distance_row
        FROM unnest(m.anchor, m.shift, part.anchor, part.shift) AS u(anchor, shift, new_anchor, new_shift),
            LATERAL (VALUES ((new_anchor - anchor) + (new_shift - shift))) AS d(distance);
        m.products := madpca._inner_products(part.deviations || distance_row, m.products);
        m.n := m.n + added;
        m.rows_used := m.rows_used + added;
    END LOOP;
    RETURN m;
END $$;

CREATE OR REPLACE AGGREGATE madpca._vector_moments(
    group_key jsonb, vectors anyarray, dropped bigint, width integer) (
    SFUNC = madpca._fold_vectors, STYPE = madpca._moments, PARALLEL = SAFE
);

-- Counts the dropped rows as rows at the means. A vector has all its values or none, so that fills every gap.
CREATE OR REPLACE FUNCTION madpca._with_filled_rows(m madpca._moments, means float8[])
RETURNS madpca._moments
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := cardinality(means) / 2;
    filled CONSTANT bigint := m.rows_dropped;
BEGIN
    IF filled = 0 OR means IS NULL OR 'NaN' = ANY (means) THEN
        RETURN m;
    END IF;
    m.rows_dropped := 0;
    m.gaps := NULL;
    RETURN madpca._merge_two(m, ROW(m.group_key, filled, filled, 0, means[:width], means[width + 1:],
        array_fill(0::float8, ARRAY[madpca._triangle(width, width)]), NULL, false));
END $$;

CREATE OR REPLACE FUNCTION madpca._inner_product_kernel(plan madpca._plan, anchors madpca._group_values[])
RETURNS madpca._kernel_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    fill CONSTANT record := madpca._chunk_fill_sql(source, plan.fill);
    -- Read as one plain value, a vector need not become an array and back.
    plain madpca._source := source;
    sql madpca._kernel_sql;
BEGIN
    plain.features[1].value_sql := madpca._fetched_vector_sql(source);
    plain.is_array := false;
    sql.rows_sql := madpca._fenced(madpca._keys(source, 'r') || (madpca._checked_vector_sql(source, 'r.x1') || ' AS x'),
        madpca._fenced('{r.*}', madpca._rows_sql(plain) || ' r') || ' r');
    sql.row_types := ARRAY[format('x %s.vector', madpca._extension_schema('vector'))];
    sql.chunk_columns := ARRAY['pg_catalog.array_agg(r.x) FILTER (WHERE r.x IS NOT NULL) AS vectors',
                               'pg_catalog.count(*) FILTER (WHERE r.x IS NULL) AS dropped'];
    sql.range_select := format('madpca._with_filled_rows(madpca._vector_moments(%s, c.vectors, c.dropped, %s), %s)',
        madpca._group_key_sql(source, 'c'), source.width, coalesce('pg_catalog.min(' || fill.means_sql || ')', 'NULL'));
    sql.range_clauses := fill.join_sql;
    RETURN sql;
END $$;
