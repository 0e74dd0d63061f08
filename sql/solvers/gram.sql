-- The solver "gram". With z the standardized rows, z z' has the eigenvalues of z'z and is only rows x rows;
-- its eigenvectors combine the rows into the components.

-- z', a row per feature, divided by unit.
CREATE OR REPLACE FUNCTION madpca._standardized(x float8[], usable integer[], recipe float8[], unit float8)
RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := cardinality(recipe) / 4 - 1;
    n CONSTANT integer := cardinality(usable);
    roots CONSTANT float8[] := ARRAY(SELECT sqrt(coalesce(x[i][width + 1], 1) / recipe[2]) FROM unnest(usable) AS i);
    z float8[] := array_fill(0::float8, ARRAY[n * width]);
    center float8;
    residual float8;
    divisor float8;
    entry float8;
BEGIN
    FOR j IN 1 .. width LOOP
        CONTINUE WHEN recipe[3 + 3 * width + j] = 0;
        center := recipe[3] * recipe[3 + j];
        residual := recipe[3] * recipe[3 + width + j];
        divisor := recipe[3 + 2 * width + j] * unit;
        FOR i IN 1 .. n LOOP
            entry := coalesce(nullif(x[usable[i]][j], 'NaN') - center - residual, recipe[3 + j] - center);
            entry := madpca._flush(madpca._over(entry, divisor));
            z[(j - 1) * n + i] := madpca._flush(entry * roots[i]);
        END LOOP;
    END LOOP;
    RETURN z;
END $$;

-- The eigenvalues of z z', and z's rows combined by at least the wanted eigenvectors.
-- Small eigenvalues drown in the rounding of large ones. Turning the rows onto the eigenvectors parts the
-- sizes, so the next round, whose matrix is nearly diagonal, can tell them apart.
CREATE OR REPLACE FUNCTION madpca._turned_rows(
    z float8[], n integer, wanted integer, scaling madpca._scaling, OUT eigenvalues float8[], OUT turned float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rounds CONSTANT integer := (
        SELECT least(8, 2 + floor((log(max(d)) - log(min(d))) / 10)) FROM unnest(scaling.diagonal) AS d WHERE d > 0);
    solution float8[];
    turns float8[];
BEGIN
    FOR round IN 1 .. rounds LOOP
        solution := madpca._solve(
            ARRAY[n, n, (round > 1)::integer]::float8[] || madpca._column_products(z, n));
        eigenvalues := solution[2 : n + 1];
        turns := ARRAY(SELECT madpca._flush(unnest(solution[n + 2 :])));
        EXIT WHEN round = rounds OR NOT EXISTS (
            SELECT FROM unnest(eigenvalues[:wanted]) AS e
            WHERE e < 1e-5 * eigenvalues[1] AND (scaling.is_graded OR e > 1e-14 * eigenvalues[1]));
        z := madpca._row_products(z, turns, n);
    END LOOP;
    turned := madpca._row_products(turns[: wanted * n], z, n);
END $$;

CREATE OR REPLACE FUNCTION madpca._gram_in_sql(
    x float8[], layout integer[], recipe float8[], scaling madpca._scaling) RETURNS float8[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := layout[1];
    wanted CONSTANT integer := recipe[1];
    usable CONSTANT integer[] := (madpca._usable_rows(x, layout)).usable;
    n CONSTANT integer := cardinality(usable);
    total CONSTANT float8 := (SELECT sum(d) FROM unnest(scaling.diagonal) AS d);
    unit CONSTANT float8 := madpca._unit_near(sqrt(total));
    eigenvalues float8[] := array_fill(0::float8, ARRAY[width]);
    found_values float8[];
    turned float8[];
    vectors float8[] := '{}';
    vector float8[];
    eigenvalue float8;
    kept integer := 0;
BEGIN
    IF total > 0 THEN
        SELECT * INTO found_values, turned
        FROM madpca._turned_rows(madpca._standardized(x, usable, recipe, unit), n, wanted, scaling);
    END IF;
    FOR c IN 1 .. CASE WHEN total > 0 THEN least(n, width) ELSE 0 END LOOP
        eigenvalue := madpca._times(found_values[c], unit * unit);
        IF c <= wanted THEN  -- a row that is only rounding points nowhere
            vector := madpca._normalized(turned[(c - 1) * width + 1 : c * width], 0);
            CONTINUE WHEN vector IS NULL
                OR found_values[c] < 1e-8 AND madpca._is_rounding(eigenvalue, vector, scaling, total);
            vectors := vectors || vector;
        END IF;
        EXIT WHEN c > wanted AND kept < wanted;
        kept := kept + 1;
        eigenvalues[kept] := eigenvalue;
    END LOOP;
    RETURN wanted::float8 || eigenvalues || madpca._completed(vectors, width, wanted);
END $$;

-- The solution for one group, whose rows are in block with NumPy and else in x.
CREATE OR REPLACE FUNCTION madpca._gram_of_group(
    plan madpca._plan, key jsonb, block bytea, x float8[], OUT m madpca._moments, OUT solution float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    layout CONSTANT integer[] := madpca._layout(plan);
    summary float8[];
    recipe float8[];
BEGIN
    IF block IS NULL THEN
        summary := madpca._summary_in_sql(x, layout);
    ELSE
        EXECUTE 'SELECT madpca._numpy_summary(madpca._numpy_summarize(NULL, $1, $2))'
        INTO summary USING block, layout;
    END IF;
    m := madpca._summary_moments(plan.source, key, summary);
    recipe := madpca._recipe(m, plan.options);
    IF recipe IS NOT NULL AND block IS NULL THEN
        solution := madpca._gram_in_sql(x, layout, recipe, madpca._scaling_of(m, plan.options));
    ELSIF recipe IS NOT NULL THEN
        EXECUTE 'SELECT madpca._numpy_solve_rows(madpca._numpy_standardize($1, $2, $3), $4, $5)'
        INTO solution USING block, layout, recipe, layout[1], recipe[1]::integer;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION madpca._solve_gram(name text, plan madpca._plan, replace boolean)
RETURNS madpca._solved
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' SET hash_mem_multiplier = 1 AS $$
DECLARE
    moments madpca._moments[] := '{}';
    solutions float8[] := '{}';
    whole record;
    solved record;
    entry float8;
BEGIN
    PERFORM set_config('work_mem', madpca._work_mem(plan), true);
    FOR whole IN SELECT * FROM madpca._query((plan).source.caller_path, madpca._whole_groups_sql(plan),
                                                  workers => 0) AS q(key text, block bytea, x float8[])
    LOOP
        solved := madpca._gram_of_group(plan, whole.key::jsonb, whole.block, whole.x);
        moments := moments || solved.m;
        -- Only a single element is appended in place. The first group is quicker to copy.
        IF cardinality(solutions) = 0 THEN
            solutions := solutions || solved.solution;
        ELSE
            FOREACH entry IN ARRAY coalesce(solved.solution, '{}') LOOP
                solutions := solutions || entry;
            END LOOP;
        END IF;
    END LOOP;
    RETURN ROW(madpca._wide_job(name, plan, moments, replace), solutions, NULL)::madpca._solved;
END $$;
