-- What the kernels pairwise, tiles and cube share: sums of products of deviations from an anchor.
-- With weights, each deviation is multiplied by the root of its row's weight.

-- Counts the missing values of each column of the dropped rows.
CREATE OR REPLACE FUNCTION madpca._count_gaps(dropped float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := array_length(dropped, 2);
BEGIN
    RETURN ARRAY(
        SELECT coalesce(found.gaps, 0) FROM generate_series(0, width - 1) AS j
        LEFT JOIN (
            SELECT (i - 1) % width AS j, sum(CASE WHEN abs(x) = 'Infinity' THEN abs(x) ELSE 1 END) AS gaps
            FROM unnest(dropped) WITH ORDINALITY AS cell(x, i)
            WHERE x IS NULL OR abs(x) >= 'Infinity' GROUP BY 1) AS found USING (j)
        ORDER BY j);
END $$;

CREATE OR REPLACE FUNCTION madpca._moments_from_sums(
    group_key jsonb, n float8, rows_used bigint, dropped float8[],
    anchor float8[], unit float8[], sums float8[], products float8[]) RETURNS madpca._moments
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shift float8[];
    at integer := 0;
BEGIN
    FOR i IN 1 .. CASE WHEN rows_used > 0 THEN cardinality(sums) ELSE 0 END LOOP
        shift[i] := madpca._over(sums[i], n);
        FOR j IN 1 .. i LOOP
            at := at + 1;
            products[at] := products[at] - madpca._times(shift[i], sums[j]);
            IF unit IS NOT NULL THEN
                products[at] := madpca._times(products[at], unit[i]);
                products[at] := madpca._times(products[at], unit[j]);
            END IF;
        END LOOP;
        IF unit IS NOT NULL THEN
            shift[i] := madpca._times(shift[i], unit[i]);
        END IF;
    END LOOP;
    RETURN ROW(group_key, coalesce(n, 0), rows_used, coalesce(array_length(dropped, 1), 0)::bigint,
               anchor, shift, products, madpca._count_gaps(dropped), false)::madpca._moments;
END $$;

-- A select list has at most 1,664 entries, so the deviations of longer arrays stay an array.
CREATE OR REPLACE FUNCTION madpca._stays_array(source madpca._source) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (source).width > 1600;

CREATE OR REPLACE FUNCTION madpca._deviation_terms(source madpca._source) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN madpca._numbered(CASE WHEN madpca._stays_array(source) THEN 'r.d[#]' ELSE 'r.d#' END, (source).width);

-- A kernel's SQL, given the aggregate that makes a chunk's triangle of products from the _deviation_terms.
CREATE OR REPLACE FUNCTION madpca._sums_sql(plan madpca._plan, anchors madpca._group_values[], products_sql text)
RETURNS madpca._kernel_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    weighted CONSTANT boolean := (source.weight).name IS NOT NULL;
    terms CONSTANT text[] := madpca._deviation_terms(source);
    by_row CONSTANT record := madpca._lookup_sql(source, anchors, 'r');
    rows_sql text := madpca._rows_sql(source, CASE WHEN plan.fills_gaps THEN anchors END);
    deviations text[] := madpca._each(concat(
        CASE WHEN plan.fills_gaps THEN '%1$s' ELSE '(%1$s - %2$s)' END,  -- filled rows are centred already
        CASE WHEN (plan).kernel.anchors = 'units' THEN ' / %3$s' END,
        CASE WHEN weighted THEN ' * r.root' END), madpca._terms(source), by_row.centers, by_row.units);
    sql madpca._kernel_sql;
BEGIN
    deviations := ARRAY(
        SELECT format('CASE WHEN r.dropped IS NULL THEN %s END',
            -- A difference from a number that is not tiny is either zero or large enough to square.
            CASE WHEN NOT weighted AND NOT plan.fills_gaps AND by_row.is_shared
                    AND abs(center) > 1e-130 * coalesce(unit, 1)
                 THEN deviation ELSE madpca._flush_sql(deviation) END)
        FROM unnest(deviations, anchors[1].center, anchors[1].unit) AS d(deviation, center, unit));
    IF weighted OR plan.fills_gaps OR NOT madpca._is_plain(source) THEN
        rows_sql := madpca._fenced('{r.*}', rows_sql || ' r');
    END IF;
    -- One NULL, NaN or infinity spoils the sum of a row.
    rows_sql := madpca._fenced(ARRAY['r.*', CASE WHEN weighted THEN 'pg_catalog.sqrt(r.w) AS root' END, format(
        'CASE WHEN pg_catalog.abs(%s) < ''Infinity'' THEN NULL ELSE %s::double precision[] END AS dropped',
        madpca._sum_sql(madpca._terms(source) || CASE WHEN weighted THEN '{r.w}'::text[] END),
        madpca._row_array_sql(source))], rows_sql || ' r');
    IF madpca._stays_array(source) THEN
        deviations := ARRAY[format('ARRAY[%s] AS d', madpca._commas(deviations))];
        sql.row_types := '{d double precision[]}';
    ELSE
        deviations := madpca._aliased(deviations, 'd');
        sql.row_types := madpca._numbered('d# double precision', source.width);
    END IF;
    sql.rows_sql := madpca._fenced(madpca._keys(source, 'r') || 'r.dropped'::text
        || CASE WHEN weighted THEN '{r.w, r.root}'::text[] END || deviations, rows_sql || ' r' || by_row.join_sql);
    sql.row_types := ARRAY['dropped double precision[]']
        || CASE WHEN weighted THEN '{w double precision, root double precision}'::text[] END || sql.row_types;

    sql.chunk_columns := ARRAY[
        format('pg_catalog.count(%s) AS rows_used', terms[1]),
        CASE WHEN weighted THEN 'pg_catalog.sum(r.w) FILTER (WHERE r.dropped IS NULL) AS n' END,
        'pg_catalog.array_agg(r.dropped) FILTER (WHERE r.dropped IS NOT NULL) AS dropped',
        format('ARRAY[%s] AS sums', madpca._commas(madpca._each(
            CASE WHEN weighted THEN 'pg_catalog.sum(%s * r.root)' ELSE 'pg_catalog.sum(%s)' END, terms))),
        products_sql || ' AS products'];
    sql.range_select := format(
        'madpca._merge(madpca._moments_from_sums(%s, %s, c.rows_used, c.dropped, %s, %s, c.sums, c.products))',
        CASE WHEN by_row.is_shared THEN madpca._group_key_sql(source, 'c') ELSE 'g.group_key' END,
        CASE WHEN weighted THEN 'c.n' ELSE 'c.rows_used' END,
        CASE WHEN by_row.is_shared THEN madpca._literal(anchors[1].center) ELSE 'g.center' END,
        CASE WHEN by_row.is_shared THEN madpca._literal(anchors[1].unit) ELSE 'g.unit' END);
    sql.range_clauses := (madpca._lookup_sql(source, anchors, 'c')).join_sql;
    RETURN sql;
END $$;
