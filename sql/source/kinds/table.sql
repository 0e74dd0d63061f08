-- The kinds of feature. The type _kind says what each field means.

CREATE OR REPLACE FUNCTION madpca._kinds() RETURNS SETOF madpca._kind
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbers CONSTANT name[] := '{int2, int4, int8, float4, float8, numeric, money}';
BEGIN
    RETURN QUERY VALUES
        -- name, item_types, layout, is_plain, is_default, undo_sql, complete
        ('number',        numbers,             'columns', true, true,  '%s', 'madpca._number_feature'::regproc),
        ('boolean',       '{bool}',            'columns', true, false, '%s', 'madpca._boolean_feature'::regproc),
        ('array',         numbers,             'array',   true, true,  '%s', 'madpca._array_feature'::regproc),
        ('vector',        '{vector, halfvec}', 'vector',  true, true,  '%s', 'madpca._vector_feature'::regproc),
        ('sparse_vector', '{sparsevec}',       'vector',  true, true,  '%s', 'madpca._sparse_vector_feature'::regproc);
END $$;
