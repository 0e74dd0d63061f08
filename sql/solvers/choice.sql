-- Choosing a row of the table of solvers, and refusing before the scan what none of them can do.

-- A query of the fields that one of a solver's functions returns. In FROM, a large result would go through a file.
CREATE OR REPLACE FUNCTION madpca._fields_sql(called regproc, arguments text) RETURNS text
LANGUAGE sql STABLE
RETURN format('SELECT (r).* FROM (SELECT %s(%s) OFFSET 0) AS result(r)', called, arguments);

CREATE OR REPLACE FUNCTION madpca._check_solver(options madpca._options) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[];
    iterating text[];
BEGIN
    SELECT 'auto'::text || array_agg(name), array_agg(name) FILTER (WHERE iterates) || 'auto'::text
    INTO names, iterating FROM madpca._solvers() WHERE NOT is_variant;
    PERFORM
        madpca._check_option(options.solver = ANY (names), 'solver', options.solver,
            madpca._commas(trim_array(names, 1)) || ' or ' || names[cardinality(names)]),
        madpca._check_option(options.extra_passes IS NULL OR options.solver = ANY (iterating),
            'solver', options.solver, array_to_string(iterating, ' or ') || ' where extra_passes is given');
END $$;

-- The first solver that calls itself the best, or else the first that can take the plan at all.
CREATE OR REPLACE FUNCTION madpca._choose_solver(plan madpca._plan) RETURNS madpca._solver
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    solver madpca._solver;
    verdict madpca._verdict;
    able madpca._solver[] := '{}';
    obstacles text[] := '{}';
BEGIN
    FOR solver IN SELECT * FROM madpca._solvers() WHERE NOT is_variant AND (plan).options.solver IN ('auto', name) LOOP
        EXECUTE madpca._fields_sql(solver.assess, '$1') INTO verdict USING plan;
        IF verdict.obstacle IS NOT NULL THEN
            obstacles := obstacles || verdict.obstacle;
        ELSIF verdict.is_best THEN
            RETURN solver;
        ELSE
            able := able || solver;
        END IF;
    END LOOP;
    IF cardinality(able) > 0 THEN
        RETURN able[1];
    END IF;
    RAISE program_limit_exceeded USING
        MESSAGE = format('cannot fit %s: %s', (plan).source.name, array_to_string(obstacles, '; ')),
        HINT = concat_ws(' ',
            CASE WHEN (plan).source.groups <> '{}' THEN 'Fit a view of each group.' END,
            CASE WHEN madpca._in_plain_sql(madpca._with_wide_method(plan)) THEN
                'Set method to client from Python or "madpca fit", which reads the rows out, '
                'or run "madpca install --plpython" as a superuser and leave method at auto.' END,
            'To need less memory, set a small n_components, or sample; memory_mb can be raised to 4096.');
END $$;
