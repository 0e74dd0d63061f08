-- For solvers that keep the products of pairs out of SQL. Their arithmetic gives a summary, which is the vector that
-- _moments_from_vector reads with each feature's sum of squares for the products. SQL answers with a recipe.

-- NULL for a group that cannot be fitted.
CREATE OR REPLACE FUNCTION madpca._recipe_of(m madpca._moments, options madpca._options) RETURNS madpca._recipe
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scaling madpca._scaling;
BEGIN
    IF madpca._why_unfit(m, options) IS NOT NULL THEN
        RETURN NULL;
    END IF;
    scaling := madpca._scaling_of(m, options);
    RETURN ROW(madpca._vectors_wanted(m, options), m.n - options.ddof, options.center, m.anchor, m.shift,
               scaling.scale, scaling.diagonal, scaling.is_graded)::madpca._recipe;
END $$;

CREATE OR REPLACE FUNCTION madpca._recipe_json(m madpca._moments, options madpca._options) RETURNS json
LANGUAGE sql STABLE SET extra_float_digits = 3
RETURN to_json(madpca._recipe_of(m, options));

-- A line for each group, which is empty if the group cannot be fitted.
CREATE OR REPLACE FUNCTION madpca._pose_recipes(moments madpca._moments[], options madpca._options) RETURNS bytea
LANGUAGE sql STABLE
RETURN (SELECT string_agg(convert_to(concat(madpca._recipe_json(m, options), chr(10)), 'UTF8'), '')
        FROM (SELECT unnest(moments)) AS each_group(m));
