-- The scorer's task inverse: from scores back to the model's columns, in their original units.

-- Values of real columns go back to real. Integers are rounded to their own type only where the row would not fit
-- otherwise, since a reconstruction lies between them.
CREATE OR REPLACE FUNCTION madpca._in_own_types(model madpca._models, expressions text[], others integer)
RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_doubles CONSTANT integer := 1000;  -- in a row of 8 kB
    is_crowded CONSTANT boolean := cardinality(expressions) + others > most_doubles;
BEGIN
    RETURN ARRAY(
        SELECT format(CASE
            WHEN type = 'real' THEN 'madpca._single(%s)'
            WHEN NOT is_crowded OR type IN ('double precision', 'bigint') THEN '%s'
            WHEN type = 'smallint' THEN 'greatest(-32768, least(32767, %s))::smallint'
            WHEN type = 'integer' THEN 'greatest(-2147483648, least(2147483647, %s))::integer'
            WHEN type = 'boolean' THEN '%s > ' || quote_literal(0.5)
            WHEN type ~ '^numeric[(][0-9]+,[0-9]+[)]$'
                THEN 'pg_catalog.round((%s)::numeric, ' || substring(type FROM '([0-9]+)[)]') || ')'
            ELSE 'madpca._single(%s)' END, format(coalesce(k.undo_sql, '%s'), expression))
        FROM unnest(expressions, model.columns, model.column_types) WITH ORDINALITY AS c(expression, name, type, place)
        LEFT JOIN madpca._kinds() AS k ON k.name = model.options -> 'kinds' ->> c.name ORDER BY c.place);
END $$;

CREATE OR REPLACE FUNCTION madpca._inverted(s madpca._scorer, n madpca._numbers) RETURNS madpca._results
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    level madpca._level := madpca._input_level(s, madpca._group_join_sql(s));
    restored madpca._series;
BEGIN
    level := madpca._multiplied(s, madpca._level_of(s, level, 's', madpca._combined(
        madpca._flush_sql(CASE WHEN (s.steps).whiten THEN '%s * coalesce(%s, 0)' ELSE '%s' END),
        level.terms, madpca._entries(s, n.std_devs, 'm.std_devs[#]', s.k))), 'backward');
    restored := madpca._combined(
        concat('%s', CASE WHEN (s.steps).scale THEN ' * %2$s' END, CASE WHEN (s.steps).center THEN ' + %3$s' END),
        level.terms, madpca._entries(s, n.scale, 'coalesce(r.scale[#], 1)', s.width),
        madpca._entries(s, n.mean, 'r.mean[#]', s.width));
    RETURN ROW(level.from_sql, madpca._named((s.model).columns, VARIADIC CASE
        WHEN (s.model).is_array THEN ARRAY[madpca._array_sql(s, restored, 'r.width')]
        ELSE madpca._each('CASE WHEN r.ok THEN %s END',
            madpca._in_own_types(s.model, restored.items, cardinality(s.carried))) END));
END $$;
