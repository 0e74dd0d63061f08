-- Choosing the solver, and refusing before the scan what none of them can do.

-- The rows in all, those in the largest group, and the groups, counted up to one row past most.
-- The planner's estimate can be far off.
CREATE OR REPLACE FUNCTION madpca._count_up_to(
    source madpca._source, most bigint, OUT total float8, OUT largest float8, OUT groups float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    source.is_array := false;
    source.features[1].value_sql := '0';
    source.features := source.features[1:1];
    SELECT coalesce(sum(n), 0), coalesce(max(n), 0), count(*) INTO total, largest, groups
    FROM madpca._query(source.caller_path, format(
        'SELECT pg_catalog.count(*) FROM (SELECT * FROM %s r LIMIT %s) r%s',
        madpca._rows_sql(source), most + 1, madpca._group_by_sql(source)), workers => 0) AS q(n bigint);
END $$;

-- The rows and the components each exist about eight times over as they are packed, copied and solved.
CREATE OR REPLACE FUNCTION madpca._gram_mb(plan madpca._plan, rows float8, groups float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 64 * ((plan).source.width + 4.0) / 2 ^ 20 * (rows + least(rows, (plan).options.n_components * groups))
    + groups * madpca._summary_mb(plan);

-- How many vectors the solver "randomized" iterates on. The spare ones speed up the last of the kept.
CREATE OR REPLACE FUNCTION madpca._iterated_vectors(options madpca._options) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN (options).n_components + greatest(10, (options).n_components / 5);

-- Three sets of vectors, their images, and the temporary copies of both; and a block of rows.
CREATE OR REPLACE FUNCTION madpca._randomized_mb(plan madpca._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 128.0 * (plan).source.width * (madpca._iterated_vectors(plan.options) + 2) / 2 ^ 20
    + madpca._data_mb(plan.options) / 8;

-- Why the solver "gram" cannot take these rows, or NULL if it can.
CREATE OR REPLACE FUNCTION madpca._why_not_gram(
    plan madpca._plan, rows float8, largest float8, groups float8, is_counted boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    in_sql CONSTANT boolean := plan.method = 'aggregates';
    most_in_vector CONSTANT integer := 16000;
    counted CONSTANT text := CASE WHEN is_counted THEN rows::text ELSE 'at least ' || rows END;
BEGIN
    RETURN CASE
        WHEN cardinality(plan.widths) > 1 THEN 'the solver gram needs arrays of one length in all the groups'
        WHEN madpca._gram_mb(plan, rows, groups) > madpca._data_mb(plan.options) THEN format(
            'the solver gram needs about %s MB for %s rows of %s features, but %s',
            ceil(madpca._gram_mb(plan, rows, groups)), counted, (plan).source.width,
            madpca._allowance(plan.options))
        WHEN in_sql AND largest > madpca._most_in_plpgsql() THEN format(
            'without NumPy the solver gram takes at most %s rows, not %s', madpca._most_in_plpgsql(), largest)
        WHEN in_sql AND (plan).source.width > most_in_vector AND madpca._is_sparse(plan.source) THEN format(
            'without NumPy the solver gram takes a sparsevec of at most %s dimensions', most_in_vector)
    END;
END $$;

-- Why the solver "randomized" cannot run, or NULL if it can.
CREATE OR REPLACE FUNCTION madpca._why_not_randomized(plan madpca._plan) RETURNS text
LANGUAGE sql STABLE
RETURN 'the solver randomized ' || CASE
    WHEN (plan).source.groups <> '{}' THEN 'takes no group_by, since each group would need passes of its own'
    WHEN (plan).method = 'aggregates' THEN 'needs the method numpy or client, since its passes would take hours in SQL'
    WHEN (plan).options.n_components IS NULL THEN 'needs n_components, which with variance is the upper limit'
    WHEN madpca._randomized_mb(plan) > madpca._data_mb(plan.options) THEN format(
        'needs about %s MB for %s of %s features, but %s',
        ceil((madpca._randomized_mb(plan) - madpca._data_mb(plan.options) / 8) * 8 / 7),
        madpca._counted((plan).options.n_components, 'component'), (plan).source.width,
        madpca._allowance(plan.options)) END;

CREATE OR REPLACE FUNCTION madpca._refuse_solvers(plan madpca._plan, reasons text[]) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE program_limit_exceeded USING
        MESSAGE = format('cannot fit %s: %s', (plan).source.name, array_to_string(reasons, '; ')),
        HINT = concat_ws(' ',
            CASE WHEN (plan).source.groups <> '{}' THEN 'Fit a view of each group.' END,
            CASE WHEN plan.method = 'aggregates' THEN 'Set method to client from Python or "madpca fit", which reads '
                'the rows out, or run "madpca install --plpython" as a superuser and leave method at auto.' END,
            'To need less memory, set a small n_components, or sample; memory_mb can be raised to 4096.');
END $$;

-- A wide solver needs NumPy or else plain SQL, to which cube adds nothing.
CREATE OR REPLACE FUNCTION madpca._with_wide_method(plan madpca._plan) RETURNS madpca._plan
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM madpca._check_method((plan).options.method);
    plan.method := CASE WHEN (plan).options.method IN ('numpy', 'client') THEN (plan).options.method
                        WHEN (plan).options.method = 'auto' AND madpca._has_numpy() THEN 'numpy'
                        ELSE 'aggregates' END;
    plan.workers := 1;
    plan.seconds := 0;
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION madpca._choose_solver(plan madpca._plan, solved_in_server boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked CONSTANT text := (plan).options.solver;
    width CONSTANT integer := (plan).source.width;
    -- Up to here a covariance matrix is cheap, and worth having for update and refit.
    most_narrow CONSTANT integer := 1000;
    too_large CONSTANT text := CASE WHEN asked = 'auto' THEN madpca._why_too_large(plan) END;
    most_rows CONSTANT bigint := madpca._data_mb(plan.options) / madpca._gram_mb(plan, 1, 0) * 2 + 1;
    not_gram text;
    not_randomized text;
    counted record;
    worthwhile float8;
BEGIN
    IF asked = 'covariance' OR asked = 'auto' AND too_large IS NULL AND width <= most_narrow THEN
        RETURN 'covariance';
    END IF;
    plan := madpca._with_wide_method(plan);
    IF asked <> 'randomized' THEN
        counted := madpca._count_up_to(plan.source, most_rows);
        not_gram := madpca._why_not_gram(
            plan, counted.total, counted.largest, counted.groups, counted.total <= most_rows);
        -- Where both fit, the rows that gram is the better choice for. In PL/pgSQL it takes a microsecond per cube
        -- of the rows, but from SQL without NumPy there is no other solver for this width.
        worthwhile := CASE WHEN solved_in_server AND NOT madpca._has_numpy() THEN 'Infinity'::float8
                           WHEN plan.method = 'aggregates' THEN width / 10 ELSE width / 4 END;
        IF asked = 'auto' AND too_large IS NULL AND (not_gram IS NOT NULL OR counted.largest > worthwhile) THEN
            RETURN 'covariance';
        ELSIF not_gram IS NULL THEN
            RETURN 'gram';
        END IF;
    END IF;
    IF asked <> 'gram' THEN
        not_randomized := madpca._why_not_randomized(plan);
        IF not_randomized IS NULL THEN
            RETURN 'randomized';
        END IF;
    END IF;
    PERFORM madpca._refuse_solvers(plan, ARRAY[too_large, not_gram, not_randomized]);
    RETURN NULL;
END $$;

-- The plan of a fit. Its options name the solver, never auto.
CREATE OR REPLACE FUNCTION madpca._plan_solver(
    source text, caller_path text, given jsonb, solved_in_server boolean) RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plan madpca._plan := madpca._survey(
        source, caller_path, given || jsonb_build_object('solved_in_server', solved_in_server));
    options madpca._options := plan.options;
BEGIN
    PERFORM madpca._check_solvable((plan).source.width, options, false);
    options.column_bits := madpca._column_bits(plan.source);
    options.solver := madpca._choose_solver(plan, solved_in_server);
    IF options.solver <> 'randomized' THEN
        options.extra_passes := NULL;
    ELSIF options.extra_passes IS NULL OR (plan).options.solver = 'auto' THEN
        options.tolerance := madpca._tolerance();
    END IF;
    plan.options := options;
    IF options.solver <> 'covariance' THEN
        RETURN madpca._with_wide_method(plan);
    END IF;
    PERFORM madpca._check_solvable((plan).source.width, options, solved_in_server);
    RETURN madpca._plan_moments(plan);
END $$;

-- A wide solver's whole work, in the server.
CREATE OR REPLACE FUNCTION madpca._solve_wide(name text, plan madpca._plan, replace boolean)
RETURNS madpca._solved
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF plan.method = 'client' THEN
        PERFORM madpca._compute_moments(plan);  -- which says where that method runs
    END IF;
    RETURN CASE (plan).options.solver WHEN 'gram' THEN madpca._solve_gram(name, plan, replace)
                                      WHEN 'randomized' THEN madpca._solve_randomized(name, plan, replace)
                                      ELSE madpca._solve_covariance(name, plan, replace) END;
END $$;
