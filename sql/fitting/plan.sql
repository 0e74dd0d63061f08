-- The planner: it surveys the source and picks a solver, which then has the kernel and the reader chosen.

CREATE OR REPLACE FUNCTION madpca._prepared(INOUT plan madpca._plan, solver madpca._solver)
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    plan.options.solver := solver.name;
    EXECUTE madpca._fields_sql(solver.prepare, '$1') INTO plan USING plan;
END $$;

-- If the plan solves, its options name a row of the table of solvers. Otherwise it ends with the moments.
CREATE OR REPLACE FUNCTION madpca._make_plan(source_name text, caller_path text, given jsonb, solves boolean)
RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options CONSTANT madpca._options := madpca._read_options(given);
    source madpca._source;
    plan madpca._plan;
    solver madpca._solver;
BEGIN
    PERFORM madpca._check_solver(options);
    plan.kernel := madpca._asked_kernel(options.method);
    plan.options := options;
    plan.fills_gaps := options.missing IS NOT DISTINCT FROM 'mean';

    source := madpca._describe(madpca._find_relation(source_name, caller_path), caller_path, options);
    plan.rows := madpca._estimate_rows(source, '');
    plan.widths := coalesce(madpca._foreign_widths(source), madpca._widths(source));
    source.width := plan.widths[1];
    plan.source := madpca._with_pages(source);
    plan.group_count := madpca._group_count(plan);
    IF options.sample < 1 THEN
        plan.options.seed := coalesce(options.seed, (random() * 2147483647)::bigint);
        plan.source := madpca._sampled(plan.source, options.sample, (plan).options.seed);
        plan.rows := plan.rows * options.sample;
    END IF;

    IF NOT solves THEN
        RETURN madpca._plan_moments(plan);
    END IF;
    PERFORM madpca._check_solvable((plan).source.width, options, false);
    solver := madpca._choose_solver(plan);
    IF NOT solver.iterates THEN
        plan.options.extra_passes := NULL;
    ELSIF options.extra_passes IS NULL OR options.solver = 'auto' THEN
        plan.options.tolerance := madpca._tolerance();
    END IF;
    RETURN madpca._prepared(plan, solver);
END $$;
