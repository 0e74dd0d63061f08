-- The moments of a matrix given as cells, where an absent cell is zero. The work follows the non-zeros.
-- "cells" is a source whose three features are the row, the column and the value, and whose width is the matrix's.

CREATE OR REPLACE FUNCTION madpca._refuse_index(index float8, last integer, column_name text) RETURNS integer
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE array_subscript_error USING HINT = 'Rows and columns count from 1, up to the dimensions given.',
        MESSAGE = format('column "%s" holds the index %s, not a whole number from 1 to %s',
                         column_name, coalesce(index::text, 'NULL'), last);
END $$;

CREATE OR REPLACE FUNCTION madpca._refuse_cell(
    r integer, c integer, group_key jsonb, value float8, is_repeated boolean) RETURNS float8
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cell CONSTANT text := format(
        'the cell at row %s, column %s%s', r, c, ' of group ' || nullif(group_key, '{}')::text);
BEGIN
    IF is_repeated THEN
        RAISE unique_violation USING MESSAGE = cell || ' is duplicated',
            HINT = 'Give each cell once, for example by adding up its values in a view.';
    END IF;
    RAISE numeric_value_out_of_range USING MESSAGE = format('%s holds %s', cell, value),
        HINT = 'A value must be NULL, which counts as zero, or a number of less than 1e150 in size.';
END $$;

-- An array of zeros, but for the given entries.
CREATE OR REPLACE FUNCTION madpca._scatter(positions integer[], entries float8[], size integer) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    result double precision[] := pg_catalog.array_fill(0::double precision, ARRAY[size]);
BEGIN
    FOR i IN 1 .. coalesce(pg_catalog.cardinality(positions), 0) LOOP
        result[positions[i]] := entries[i];
    END LOOP;
    RETURN result;
END $$;

-- Items of a WITH that read the source once and check it: the non-zeros cell(g, r, c, v), and grp(g, k1, k2, ...).
CREATE OR REPLACE FUNCTION madpca._cells_sql(cells madpca._source, row_count integer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys CONSTANT text[] := madpca._keys(cells, 'r');
    key_list CONSTANT text := nullif(madpca._commas(keys), '');
    index_sql CONSTANT text := $sql$
        CASE WHEN r.x3 IS NULL THEN NULL
             WHEN %1$s BETWEEN '1' AND %2$L AND %1$s = pg_catalog.trunc(%1$s) THEN %1$s::integer
             ELSE madpca._refuse_index(%1$s, %2$s, %3$L) END AS %4$s$sql$;
BEGIN
    RETURN format($sql$
        checked AS MATERIALIZED (
            SELECT %1$s, %2$s AS g, pg_catalog.row_number() OVER in_order AS place,
                CASE WHEN r.r = pg_catalog.lag(r.r) OVER in_order AND r.c = pg_catalog.lag(r.c) OVER in_order
                         THEN madpca._refuse_cell(r.r, r.c, %3$s, r.v, true)
                     WHEN pg_catalog.abs(r.v) >= '1e150' THEN madpca._refuse_cell(r.r, r.c, %3$s, r.v, false)
                     ELSE r.v END AS v
            FROM %4$s r WINDOW in_order AS (%5$s ORDER BY r.r, r.c)),
        cell AS NOT MATERIALIZED (SELECT g, r, c, v FROM checked WHERE v <> '0'),
        grp AS MATERIALIZED (SELECT %6$s FROM checked r WHERE place = 1 LIMIT %7$s)$sql$,
        madpca._commas(keys || '{r.r, r.c}'::text[]),
        coalesce('pg_catalog.dense_rank() OVER (ORDER BY ' || key_list || ')::integer', '1'),
        madpca._group_key_sql(cells, 'r'),
        madpca._fenced(keys || ARRAY[
                format(index_sql, 'r.x1', row_count, cells.features[1].name, 'r'),
                format(index_sql, 'r.x2', cells.width, cells.features[2].name, 'c'), 'r.x3 AS v'],
            madpca._fenced('{r.*}', madpca._rows_sql(cells) || ' r') || ' r'),
        'PARTITION BY ' || key_list, madpca._commas('r.g'::text || keys),
        CASE WHEN key_list IS NULL THEN '1' ELSE 'ALL' END);  -- only to tell the planner that there is one group
END $$;

-- The cells less their column's anchor, as (g, r, c, v, d). The columns in anchored(g, c, anchor) gain their zeros.
CREATE OR REPLACE FUNCTION madpca._shifted_cells_sql(row_count integer) RETURNS text
LANGUAGE sql STABLE
RETURN format($sql$(
    SELECT g, r, c, coalesce(v, 0) AS v, coalesce(v, 0) - coalesce(anchor, 0) AS d
    FROM cell FULL JOIN (SELECT g, c, anchor, pg_catalog.generate_series(1, %s) AS r FROM anchored) AS filled
        USING (g, r, c))$sql$, row_count);

-- Sums of raw products cancel only where a column's mean exceeds its spread, which takes a column that is more than
-- half full. Those are anchored at their median, and filling in their zeros at most doubles their cells.
-- The planner knows nothing of these joins' sizes, and a nested loop would be quadratic.
CREATE OR REPLACE FUNCTION madpca._sparse_moments(cells madpca._source, row_count integer)
RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_nestloop = off SET work_mem = '64MB' AS $$
DECLARE
    -- The rounding error of a plain sum grows with the number of its terms.
    rows_per_sum CONSTANT integer := 32768;
    query CONSTANT text := format($sql$
        WITH %1$s,
        anchored AS MATERIALIZED (
            SELECT g, c, pg_catalog.percentile_disc(0.5) WITHIN GROUP (ORDER BY v) AS anchor FROM cell
            JOIN (SELECT g, c FROM cell GROUP BY g, c HAVING pg_catalog.count(*) > %2$s / 2) AS mostly_full USING (g, c)
            GROUP BY g, c),
        shifted AS MATERIALIZED (SELECT g, r, c, d, %3$s AS factor FROM %4$s s),
        term AS (
            SELECT g, r, c AS at, d AS term FROM shifted
            UNION ALL
            SELECT g, r, %5$s + madpca._triangle(a.c, b.c), a.factor * b.factor
            FROM shifted a JOIN shifted b USING (g, r) WHERE b.c <= a.c),
        part AS (SELECT g, at, pg_catalog.sum(term) AS part FROM term GROUP BY g, at, r / %6$s),
        total AS (
            SELECT g, madpca._scatter(pg_catalog.array_agg(at), pg_catalog.array_agg(total), %7$s) AS sums
            FROM (SELECT g, at, pg_catalog.sum(part) AS total FROM part GROUP BY g, at) t GROUP BY g)
        SELECT madpca._moments_from_sums(%8$s, %2$s, %2$s, NULL,
            madpca._scatter(a.columns, a.anchors, %5$s), NULL,
            coalesce(sums[:%5$s], madpca._scatter(NULL, NULL, %5$s)),
            coalesce(sums[%5$s + 1:], madpca._scatter(NULL, NULL, %7$s - %5$s)))
        FROM grp LEFT JOIN total USING (g)
        LEFT JOIN (SELECT g, pg_catalog.array_agg(c) AS columns, pg_catalog.array_agg(anchor) AS anchors
                   FROM anchored GROUP BY g) AS a USING (g)
        ORDER BY g$sql$,
        madpca._cells_sql(cells, row_count), row_count, madpca._flush_sql('d'),
        madpca._shifted_cells_sql(row_count), cells.width, rows_per_sum,
        cells.width + madpca._triangle(cells.width, cells.width), madpca._group_key_sql(cells, 'grp'));
BEGIN
    RETURN ARRAY(SELECT q.m FROM madpca._query(cells.caller_path, query) AS q(m madpca._moments));
END $$;

-- The matrix as the later stages see it: one array column, which is named after the values.
CREATE OR REPLACE FUNCTION madpca._as_matrix(cells madpca._source) RETURNS madpca._source
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    cells.features := ARRAY[cells.features[3]];
    cells.features[1].type := 'double precision[]';
    cells.features[1].layout := 'array';
    cells.features[1].value_sql := 't.x';
    cells.is_array := true;
    RETURN cells;
END $$;
