-- Multiplying by the arrays of each row's group, with every product spelled out.

CREATE OR REPLACE FUNCTION madpca._array_deviations(s madpca._scorer, join_sql text) RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._standardized_level(s, join_sql,
    madpca._series_of(
        CASE WHEN (s).steps.center THEN ' - coalesce(m.center[#], 0) - coalesce(m.residual[#], 0)' ELSE '' END,
        (s).width),
    madpca._series_of('m.gap[#]', (s).width), madpca._series_of('coalesce(m.scale[#], 1)', (s).width));

CREATE OR REPLACE FUNCTION madpca._joined_deviations(s madpca._scorer) RETURNS madpca._level
LANGUAGE sql STABLE
RETURN madpca._array_deviations(s, madpca._group_join_sql(s));

-- The entry of an alias's components that takes one input to one output.
CREATE OR REPLACE FUNCTION madpca._loading_sql(s madpca._scorer, alias text, input text, output text, direction text)
RETURNS text
LANGUAGE sql STABLE
RETURN format(CASE WHEN (s).is_ragged THEN 'coalesce(%s.components[%s][%s], 0)' ELSE '%s.components[%s][%s]' END,
    alias, CASE direction WHEN 'backward' THEN input ELSE output END,
    CASE direction WHEN 'backward' THEN output ELSE input END);

CREATE OR REPLACE FUNCTION madpca._joined_product(s madpca._scorer, level madpca._level, direction text)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    level.terms := madpca._series_of(madpca._sum_sql(ARRAY(
        SELECT term || ' * ' || madpca._loading_sql(s, 'r', place::text, '#', direction)
        FROM unnest((level.terms).items) WITH ORDINALITY AS u(term, place))), madpca._output_count(s, direction));
    RETURN level;
END $$;
