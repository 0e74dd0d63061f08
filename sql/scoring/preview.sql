-- What a report shows of a source: a sample of its scores and its strongest outliers, in one scan that writes nothing.

-- The first rows of each group of the CTE scored. One group needs only a heap of that many rows, and no sort.
CREATE OR REPLACE FUNCTION madpca._first_rows_sql(order_sql text, most integer, is_grouped boolean) RETURNS text
LANGUAGE sql STABLE
RETURN format(CASE WHEN is_grouped
    THEN '(SELECT * FROM (SELECT *, pg_catalog.row_number() OVER (PARTITION BY group_number ORDER BY %1$s) AS place
                          FROM scored) s WHERE place <= %2$s)'
    ELSE '(SELECT *, pg_catalog.row_number() OVER (ORDER BY %1$s) AS place
           FROM (SELECT * FROM scored ORDER BY %1$s LIMIT %2$s) s)' END, order_sql, most);

-- For the groups with these keys. A row's excess is how many times it exceeds its group's limits.
CREATE OR REPLACE FUNCTION madpca._preview(
    name text, source_name text, caller_path text, group_keys jsonb[], given jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    asked CONSTANT madpca._apply_options := jsonb_populate_record(NULL::madpca._apply_options, given);
    stored CONSTANT record := madpca._read_model(name);
    model CONSTANT madpca._models := stored.model;
    fits CONSTANT madpca._fits[] := ARRAY(
        SELECT f FROM unnest(stored.fits) AS f WHERE f.group_key = ANY (group_keys));
    is_grouped CONSTANT boolean := cardinality(fits) > 1;
    fits_sql CONSTANT text := format(
        '(SELECT * FROM pg_catalog.unnest((madpca._read_model(%L)).fits) WHERE group_number = ANY (%s))',
        name, madpca._literal(ARRAY(SELECT group_number FROM unnest(fits))));
    source CONSTANT madpca._source := madpca._source_for(
        model, madpca._find_relation(source_name, caller_path), caller_path);
    columns CONSTANT madpca._column[] := madpca._columns(source.relation);
    -- The columns that tell a reader which row it is: keep, or else the keys, or else the features if they are few.
    labels CONSTANT text[] := CASE WHEN asked.keep IS NOT NULL THEN madpca._kept_columns(source, asked.keep, '{}')
        ELSE coalesce(nullif(ARRAY(SELECT c.name FROM unnest(columns) AS c WHERE c.is_key LIMIT 3), '{}'),
            CASE WHEN source.width <= 6 THEN madpca._names(source.features) END, '{}') END;
    color CONSTANT madpca._column := (madpca._pick(
        columns, array_remove(ARRAY[given ->> 'color'], NULL), 'color', source.name))[1];
    shown CONSTANT text[] := array_remove(array_remove(labels, color.name) || color.name, NULL);
    results CONSTANT madpca._results := madpca._scored(madpca._scorer_for(
        model, fits, source, 'ranking', madpca._each('t.%I', shown), asked.n_components, asked.alpha, fits_sql));
    query CONSTANT text := format($sql$
        WITH scored AS MATERIALIZED (
            SELECT pg_catalog.row_number() OVER () AS number, r.*,
                greatest(madpca._over(t2, nullif(t2_limit, 'NaN')),
                         madpca._over(reconstruction_error, nullif(nullif(error_limit, 'NaN'), '0'))) AS excess
            FROM (%s OFFSET '0') r WHERE scores IS NOT NULL),
        picked AS (SELECT *, false AS is_strong FROM %s s UNION ALL SELECT *, true FROM %s s)
        SELECT * FROM (
            SELECT group_number, pg_catalog.count(*), pg_catalog.count(*) FILTER (WHERE is_outlier)
            FROM scored GROUP BY 1) c
        JOIN (
            SELECT group_number, pg_catalog.jsonb_agg(pg_catalog.jsonb_build_object(
                'is_strong', is_strong, 'number', number, 'labels', ARRAY[%s]::pg_catalog.text[], 'scores', scores,
                't2', t2, 'error', reconstruction_error, 'excess', excess) ORDER BY place)
            FROM picked GROUP BY 1) p USING (group_number)$sql$,
        madpca._results_sql(results, madpca._numbered('c#', cardinality(shown))),
        madpca._first_rows_sql('pg_catalog.hashint8extended(number, 0)', (given -> 'n_points')::integer, is_grouped),
        madpca._first_rows_sql('excess DESC NULLS LAST, t2 DESC', (given -> 'n_outliers')::integer, is_grouped),
        madpca._commas(madpca._numbered(
            'pg_catalog.left(pg_catalog.jsonb_build_array(c#) OPERATOR(pg_catalog.->>) 0, 200)', cardinality(shown))));
BEGIN
    PERFORM madpca._kept_columns(source, ARRAY(SELECT DISTINCT unnest(shown || madpca._names(source.groups))),
        '{scores, reconstruction_error, t2, is_outlier}');
    RETURN jsonb_build_object('source', source.name, 'columns', shown, 'color_kind',
        CASE WHEN color.item_type IN ('date', 'timestamp', 'timestamptz') AND NOT color.is_array THEN 'time'
             ELSE coalesce((madpca._as_feature(color)).kind, 'other') END,
        'groups', (
        SELECT jsonb_object_agg(f.group_key::text, to_jsonb(q))
        FROM madpca._query(caller_path, query)
            AS q(group_number integer, scored bigint, flagged bigint, rows jsonb)
        JOIN unnest(fits) AS f USING (group_number)));
END $$;
