-- Multiplying in a loop, where the products are too many to spell out.

-- A tile of inputs is read once, for all the outputs.
CREATE OR REPLACE FUNCTION madpca._looped_product(s madpca._scorer, level madpca._level, direction text)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    inputs CONSTANT integer := cardinality((level.terms).items);
    outputs CONSTANT integer := madpca._output_count(s, direction);
    tile CONSTANT integer := ceil(inputs / ceil(inputs / 256.0));
    tile_sql CONSTANT text := format('coalesce(%s[start + #], 0) AS v#, least(start + #, %s) AS j#',
        CASE direction WHEN 'backward' THEN 'r.s' ELSE 'r.z' END, inputs);
BEGIN
    level.terms := madpca._series_of(format('r.%s[#]', direction), outputs);
    RETURN madpca._next_level(s, level, madpca._named(ARRAY[direction], format(
        'ARRAY(SELECT pg_catalog.sum(%s) FROM %s t, pg_catalog.generate_series(1, %s) AS i GROUP BY i ORDER BY i)',
        madpca._sum_sql(madpca._numbered('t.v# * ' || madpca._loading_sql(s, 'r', 't.j#', 'i', direction), tile)),
        madpca._fenced(madpca._numbered(tile_sql, tile),
            format('pg_catalog.generate_series(0, %s, %s) AS start', inputs - 1, tile), s.fence),
        outputs)));
END $$;
