-- pgvector's sparsevec. Its binary form starts with its length, and then holds only the entries that are not zero.

CREATE OR REPLACE FUNCTION madpca._sparse_length(sent bytea) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((get_byte(sent, 0) * 256 + get_byte(sent, 1)) * 256 + get_byte(sent, 2)) * 256 + get_byte(sent, 3);

CREATE OR REPLACE FUNCTION madpca._sparse_vector_feature(f madpca._feature) RETURNS madpca._feature
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home CONSTANT regnamespace := (madpca._base_type(f.base_type)).typnamespace;
BEGIN
    f.value_type := 'real';
    f.value_sql := format('(t.%I::%s.vector::real[])', f.name, home);
    f.sparse_sql := format('%s.sparsevec_send(t.%I)', home, f.name);
    f.length_sql := format('madpca._sparse_length(%s)', f.sparse_sql);  -- a vector would stop at 16,000 dimensions
    RETURN f;
END $$;
