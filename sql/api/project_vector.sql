-- project and explain_outlier for pgvector's types, made only where it is installed. Its names are resolved
-- once, here, so these functions follow the extension if it moves to another schema.
DO $vector$
DECLARE
    home CONSTANT text := madpca._extension_schema('vector');
    old_path CONSTANT text := current_setting('search_path');
    type text;
BEGIN
IF home IS NULL THEN
    RETURN;
END IF;
PERFORM set_config('search_path', format('pg_catalog, %s, pg_temp', home), true);

CREATE OR REPLACE FUNCTION madpca.project(model text, x vector, group_key jsonb DEFAULT '{}') RETURNS vector
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 10000 AS $$
BEGIN
    RETURN madpca._as_vector(coalesce(
        madpca._vector_scores(model, x, group_key), madpca.project(model, x::real[]::double precision[], group_key)));
END $$;
COMMENT ON FUNCTION madpca.project(text, vector, jsonb) IS
    'The scores of one vector, as a vector: the query to compare with a column that apply filled.';

-- An untyped literal would be ambiguous between float8[] and vector. It goes to text, if that is on offer.
CREATE OR REPLACE FUNCTION madpca.project(model text, x text, group_key jsonb DEFAULT '{}') RETURNS float8[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN madpca.project(model, x::float8[], group_key);
COMMENT ON FUNCTION madpca.project(text, text, jsonb) IS 'The scores of one row, written as an array: {1, 2}.';

FOR type IN SELECT t FROM unnest('{text, vector, halfvec, sparsevec}'::text[]) AS t WHERE to_regtype(t) IS NOT NULL LOOP
    EXECUTE format($sql$
CREATE OR REPLACE FUNCTION madpca.explain_outlier(model text, x %1$s, group_key jsonb DEFAULT '{}')
RETURNS TABLE (feature text, value float8, expected float8, error_share float8, t2_share float8)
LANGUAGE sql STABLE PARALLEL SAFE BEGIN ATOMIC
    SELECT * FROM madpca.explain_outlier(model, x%2$s::float8[], group_key);
END;
COMMENT ON FUNCTION madpca.explain_outlier(text, %1$s, jsonb) IS 'As for float8[], of a row given as %1$s.'$sql$,
        type, CASE WHEN type <> 'text' THEN '::vector::real[]' END);
    CONTINUE WHEN type IN ('text', 'vector');
    EXECUTE format($sql$
CREATE OR REPLACE FUNCTION madpca.project(model text, x %1$s, group_key jsonb DEFAULT '{}') RETURNS vector
LANGUAGE sql STABLE PARALLEL SAFE
RETURN madpca.project(model, x::vector, group_key);
COMMENT ON FUNCTION madpca.project(text, %1$s, jsonb) IS 'The scores of one %1$s, as a vector.'$sql$, type);
END LOOP;

PERFORM set_config('search_path', old_path, true);
END $vector$;
