-- An array of numbers, each of which is a feature.

CREATE OR REPLACE FUNCTION madpca._array_feature(f madpca._feature) RETURNS madpca._feature
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    f.value_type := CASE f.item_type WHEN 'float4' THEN 'real' ELSE 'double precision' END;
    f.value_sql := format('(t.%I%s::%s[])', f.name, CASE f.item_type WHEN 'money' THEN '::numeric[]' END, f.value_type);
    f.length_sql := format('pg_catalog.cardinality(%s)', f.value_sql);
    RETURN f;
END $$;
