-- A number of any type.

CREATE OR REPLACE FUNCTION madpca._number_feature(f madpca._feature) RETURNS madpca._feature
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    f.value_sql := format('t.%I%s::double precision', f.name, CASE f.item_type WHEN 'money' THEN '::numeric' END);
    RETURN f;
END $$;
