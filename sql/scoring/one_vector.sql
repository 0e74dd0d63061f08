-- One vector at a time, by the stored weights. These functions are made only where pgvector is installed.
DO $vector$
DECLARE
    home CONSTANT text := madpca._extension_schema('vector');
    old_path CONSTANT text := current_setting('search_path');
BEGIN
IF home IS NULL THEN
    RETURN;
END IF;
PERFORM set_config('search_path', format('pg_catalog, %s, pg_temp', home), true);

CREATE OR REPLACE FUNCTION madpca._as_vector(x float8[]) RETURNS vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN x::vector;

CREATE OR REPLACE FUNCTION madpca._centred(x vector, center float8[]) RETURNS vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN vector_sub(x, center::vector);

CREATE OR REPLACE FUNCTION madpca._weighted_sum(x vector, weights real[]) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN inner_product(x, weights::vector);

-- NULL for a model with no weights, and for any fault.
CREATE OR REPLACE FUNCTION madpca._vector_scores(model text, x vector, group_key jsonb) RETURNS float8[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    numbers CONSTANT real[] := x::real[];
    fit record;
BEGIN
    SELECT f.group_number, coalesce(madpca._centred(x, n.center), x) AS centred, n.divisors
    INTO fit FROM madpca._models m JOIN madpca._fits f ON f.model = m.model,
        madpca._fit_numbers(m.options, f.mean, f.mean_residual, f.scale, f.components, f.eigenvalues, f.n_components) n
    WHERE m.model = _vector_scores.model AND jsonb_hash(f.group_key) = jsonb_hash(_vector_scores.group_key)
      AND f.group_key = _vector_scores.group_key AND cardinality(f.mean) = cardinality(numbers);
    RETURN nullif(ARRAY(
        SELECT score FROM (
            SELECT w.component, (madpca._weighted_sum(fit.centred, w.weights) + w.correction)
                / coalesce(fit.divisors[w.component], 1) AS score
            FROM madpca._weights w WHERE w.model = _vector_scores.model AND w.group_number = fit.group_number) AS s
        ORDER BY component), '{}');
END $$;

PERFORM set_config('search_path', old_path, true);
END $vector$;
