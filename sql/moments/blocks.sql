-- The method "blocks": the extension cube's distance does 100 rows of a pair of features in one C call.
-- With a the deviations, in units near their spread, and b = a + 6:
--     2 sum(a_i a_j) = 2 |a_i|^2 + |b_j|^2 - |b_i|^2 + 36 n - |a_i - b_j|^2.
-- Raising one side makes a branch in cube's loop predictable, which halves the time.

CREATE OR REPLACE FUNCTION @extschema@._cube_products(columns @extschema@._chunk_column[]) RETURNS float8[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on SET enable_sort = on AS $$
DECLARE
    n CONSTANT integer := cardinality(columns[1].plain);
    -- The cubes of a feature lie side by side in rows of up to 40.
    batches CONSTANT integer := ceil(n / 4000.0);
    per_batch CONSTANT integer := ceil(n / 100.0 / batches);
    cube_schema CONSTANT text := @extschema@._extension_schema('cube');
    blocks CONSTANT text[] := @extschema@._numbered('#', per_batch);
    cube_template CONSTANT text := '%1$s.cube(%2$s[start + %3$s * 100 - 99 : start + %3$s * 100]) AS c%3$s';
    square_template CONSTANT text := '%1$s.cube_distance(a.c%2$s, %3$s) ^ 2';
    products float8[];
BEGIN
    IF n IS NULL THEN
        RETURN NULL;
    END IF;
    EXECUTE format($sql$
        WITH source AS NOT MATERIALIZED (
            SELECT ordinality AS i, plain, raised, start
            FROM unnest($1) WITH ORDINALITY, generate_series(0, $2 - 1, $3) AS start),
        low AS MATERIALIZED (SELECT i, start, %1$s FROM source),
        high AS MATERIALIZED (SELECT i, start, %2$s FROM source),
        low_norm AS (SELECT i, sum(%3$s) AS norm FROM low a GROUP BY i),
        high_norm AS (SELECT i, sum(%3$s) AS norm FROM high a GROUP BY i),
        norms AS MATERIALIZED (
            SELECT i, l.norm AS low, h.norm AS high FROM low_norm l JOIN high_norm h USING (i)),
        pair AS (
            SELECT a.i, b.i AS j, sum(%4$s) AS distance
            FROM low a JOIN high b ON b.start = a.start AND b.i <= a.i GROUP BY 1, 2)
        SELECT ARRAY(
            SELECT CASE WHEN pair.i = j THEN a.low
                        WHEN a.low = 0 OR b.low = 0 THEN 0
                        ELSE a.low + (b.high - a.high + 36 * $2::float8 - distance) / 2 END
            FROM pair JOIN norms a ON a.i = pair.i JOIN norms b ON b.i = j ORDER BY pair.i, j)$sql$,
        (SELECT string_agg(format(cube_template, cube_schema, 'plain', b), ', ') FROM unnest(blocks) AS b),
        (SELECT string_agg(format(cube_template, cube_schema, 'raised', b), ', ') FROM unnest(blocks) AS b),
        (SELECT string_agg(format(square_template, cube_schema, b, format('%s.cube(0::float8)', cube_schema)), ' + ')
         FROM unnest(blocks) AS b),
        (SELECT string_agg(format(square_template, cube_schema, b, 'b.c' || b), ' + ') FROM unnest(blocks) AS b))
    INTO products USING columns, n, per_batch * 100;
    RETURN products;
END $$;

CREATE OR REPLACE FUNCTION @extschema@._cube_products_sql(terms text[]) RETURNS text
LANGUAGE sql STABLE
RETURN format('@extschema@._cube_products(ARRAY[%s]::@extschema@._chunk_column[])', @extschema@._commas(
    @extschema@._each('(pg_catalog.array_agg(%1$s) FILTER (WHERE r.dropped IS NULL),
        pg_catalog.array_agg(%1$s + 6::double precision) FILTER (WHERE r.dropped IS NULL))', terms)));
