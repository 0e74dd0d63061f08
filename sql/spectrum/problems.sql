-- From moments to eigenproblems. The eigensolvers see only numbers, in two flat arrays that hold all the groups:
--   a problem is  width, vectors wanted, whether it is graded, then the lower triangle;
--   a solution is the number of vectors, all the eigenvalues (descending), then the vectors.

CREATE OR REPLACE FUNCTION madpca._scaling_of(m madpca._moments, options madpca._options)
RETURNS madpca._scaling
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    variance float8;
    std_dev float8[];
    scale float8[];
    diagonal float8[];
    spacing float8[];
    smallest float8 := 'Infinity';
    largest float8 := 0;
BEGIN
    FOR j IN 1 .. cardinality(m.anchor) LOOP
        variance := m.products[CASE WHEN m.is_diagonal THEN j ELSE madpca._triangle(j, j) END];
        variance := madpca._real_squares(variance, m.n, m.anchor[j], options.column_bits, j);
        variance := madpca._over(variance, m.n - options.ddof);
        std_dev[j] := sqrt(variance);
        scale[j] := CASE WHEN options.scale AND std_dev[j] > 0 THEN std_dev[j] ELSE 1 END;
        diagonal[j] := CASE WHEN options.scale AND variance > 0 THEN 1 ELSE variance END;
        spacing[j] := CASE WHEN variance = 0 THEN 0
            ELSE madpca._spacing(abs(m.anchor[j]) + 2 * std_dev[j], options.column_bits, j) / scale[j] END;
        IF NOT options.center THEN
            diagonal[j] := diagonal[j] + m.n / (m.n - options.ddof)
                * madpca._times(m.anchor[j] / scale[j], m.anchor[j] / scale[j]);
        END IF;
        smallest := least(smallest, nullif(diagonal[j], 0));
        largest := greatest(largest, diagonal[j]);
    END LOOP;
    RETURN ROW(std_dev, scale, diagonal, largest / 1e5 > smallest, spacing)::madpca._scaling;
END $$;

-- A row of weight 3 counts as three rows, except in wide data, where the extra components would be huge.
CREATE OR REPLACE FUNCTION madpca._most_components(m madpca._moments) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN least(greatest((m).rows_used, CASE WHEN NOT (m).is_diagonal THEN floor((m).n) END),
             cardinality((m).anchor));

CREATE OR REPLACE FUNCTION madpca._vectors_wanted(m madpca._moments, options madpca._options) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce((options).n_components, madpca._most_components(m));

-- Why a group cannot be fitted, or NULL if it can.
CREATE OR REPLACE FUNCTION madpca._why_unfit(m madpca._moments, options madpca._options) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce(madpca._too_few_rows(m, options),
    CASE WHEN (options).n_components > madpca._most_components(m) THEN format(
        'n_components is %s, but %s and %s allow at most %s', (options).n_components,
        madpca._counted((m).rows_used, 'row'), madpca._counted(cardinality((m).anchor), 'feature'),
        madpca._most_components(m)) END);

CREATE OR REPLACE FUNCTION madpca._problems(moments madpca._moments[], options madpca._options)
RETURNS float8[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    problems float8[] := '{}';
    m madpca._moments;
    scaling madpca._scaling;
    products float8[];
    scale float8[];
    std_dev float8[];
    divisor float8;
    entry float8;
    at integer := 0;
    taken integer;
BEGIN
    FOREACH m IN ARRAY moments LOOP
        CONTINUE WHEN madpca._why_unfit(m, options) IS NOT NULL;
        scaling := madpca._scaling_of(m, options);
        scale := scaling.scale;
        std_dev := scaling.std_dev;
        products := m.products;
        divisor := m.n - options.ddof;
        problems[at + 1] := cardinality(scale);
        problems[at + 2] := madpca._vectors_wanted(m, options);
        problems[at + 3] := scaling.is_graded::integer;
        at := at + 3;
        taken := 0;
        FOR i IN 1 .. cardinality(scale) LOOP
            FOR j IN 1 .. i - 1 LOOP
                entry := CASE WHEN std_dev[i] = 0 OR std_dev[j] = 0 THEN 0 ELSE products[taken + j] END;
                IF NOT options.center THEN
                    entry := entry + m.n * madpca._times(m.anchor[i], m.anchor[j]);
                END IF;
                problems[at + j] := madpca._over(entry, divisor * scale[i] * scale[j]);
            END LOOP;
            problems[at + i] := scaling.diagonal[i];
            at := at + i;
            taken := taken + i;
        END LOOP;
    END LOOP;
    RETURN problems;
END $$;

-- The largest matrix that the solver in PL/pgSQL takes on.
CREATE OR REPLACE FUNCTION madpca._most_in_plpgsql() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 500;

-- Stops a fit that cannot succeed before it reads the table.
CREATE OR REPLACE FUNCTION madpca._check_solvable(width integer, options madpca._options, in_server boolean)
RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF options.n_components > width THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'n_components is %s, but there are only %s', options.n_components, madpca._counted(width, 'feature'));
    ELSIF in_server AND width > madpca._most_in_plpgsql() AND NOT madpca._has_numpy() THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('without NumPy, SQL can fit at most %s features, not %s',
                madpca._most_in_plpgsql(), width),
            HINT = 'Fit from Python or with "madpca fit", or run "madpca install --plpython" as a superuser.'
                || coalesce(madpca._if_offered(options, 'solver', ' For few rows, set solver to gram.'), '');
    END IF;
END $$;

-- Whole problems, in batches that end as soon as they have more than size numbers.
CREATE OR REPLACE FUNCTION madpca._problem_batches(problems float8[], size integer) RETURNS SETOF float8[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sent integer := 0;
    taken integer := 0;
BEGIN
    WHILE taken < cardinality(problems) LOOP
        taken := taken + 3 + madpca._triangle(problems[taken + 1]::integer, problems[taken + 1]::integer);
        IF taken - sent > size OR taken = cardinality(problems) THEN
            RETURN NEXT madpca._part(problems, sent, taken - sent);
            sent := taken;
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION madpca._solve(problems float8[]) RETURNS float8[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    solutions float8[];
BEGIN
    IF problems = '{}' OR NOT madpca._has_numpy() THEN
        RETURN ARRAY(SELECT unnest(madpca._solve_one(problem)) FROM madpca._problem_batches(problems, 0) AS problem);
    END IF;
    -- A number takes a hundred bytes on its way back from PL/Python.
    EXECUTE 'SELECT ARRAY(SELECT unnest(madpca._numpy_solve(array_send(b))) FROM madpca._problem_batches($1, 8192) b)'
    INTO solutions USING problems;
    RETURN solutions;
END $$;
