-- One of pgvector's dense vectors.

CREATE OR REPLACE FUNCTION madpca._vector_feature(f madpca._feature) RETURNS madpca._feature
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    f.value_type := 'real';
    f.value_sql := format('(t.%I::real[])', f.name);
    f.length_sql := format('pg_catalog.cardinality(%s)', f.value_sql);
    RETURN f;
END $$;
