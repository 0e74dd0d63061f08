-- A boolean, as 0 or 1.

CREATE OR REPLACE FUNCTION madpca._boolean_feature(f madpca._feature) RETURNS madpca._feature
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    f.value_sql := format('t.%I::integer::double precision', f.name);
    RETURN f;
END $$;
