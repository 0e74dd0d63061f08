-- A query of the kept columns and then the features as float8, for a client that scores the rows itself.
CREATE OR REPLACE FUNCTION madpca._features_select(
    name text, source_name text, caller_path text, kept text[], features text[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := madpca._source_for(
        madpca._find_model(name), madpca._find_relation(source_name, caller_path), caller_path, features, false);
BEGIN
    RETURN format('SELECT %s FROM %s t',
        madpca._commas(madpca._each('t.%I', kept) || ARRAY(SELECT value_sql FROM unnest(source.features))),
        source.from_sql);
END $$;
