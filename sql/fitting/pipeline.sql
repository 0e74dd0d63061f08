-- The one order of steps for every solver and every caller: plan, read, check, solve, judge, store.
-- Plans are generic, since a custom plan holds copies of its parameters, and those hold every group.

-- A planned job. It refuses what it can before any row is read.
CREATE OR REPLACE FUNCTION madpca._start(
    task text, name text, source text, caller_path text, given jsonb,
    replace boolean DEFAULT false, stores boolean DEFAULT true, has_client boolean DEFAULT false) RETURNS madpca._job
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    threshold CONSTANT numeric := coalesce(given ->> 'in_memory_threshold', '0');
    job madpca._job := ROW(task, name, source, given, replace, stores, has_client, 'announce', NULL, NULL);
BEGIN
    given := given || jsonb_build_object('called', task, 'solved_in_server', NOT has_client OR task = 'moments');
    IF task <> 'fit' THEN  -- the others need the products of all pairs
        given := given || '{"solver": "covariance"}';
    END IF;
    IF task = 'refit' AND stores THEN
        PERFORM madpca._lock_model(name);
    END IF;
    IF task <> 'update' AND stores THEN
        PERFORM madpca._check_name_free(name, replace);
    END IF;
    IF threshold > 0 AND madpca._has_fewer_rows(source, caller_path, threshold::bigint) THEN
        given := given || '{"method": "client", "keeps_rows": true}';
    END IF;
    CASE task
    WHEN 'update' THEN
        job.plan := madpca._plan_update(name, source, caller_path, given);
    WHEN 'refit' THEN  -- it reads no rows
        job.given := given;
        job.plan.options.solver := given ->> 'solver';
    ELSE
        job.plan := madpca._make_plan(source, caller_path, given, solves => task <> 'moments');
    END CASE;
    IF (job).plan.kernel.in_client AND NOT has_client THEN
        RAISE feature_not_supported USING HINT = 'Use the method auto in SQL.',
            MESSAGE = format('method "%s" runs only from Python and the command line', (job).plan.kernel.method);
    END IF;
    RETURN job;
END $$;

-- Stores the model, or else returns its fits. Products that come apart from the moments save copies.
CREATE OR REPLACE FUNCTION madpca._finish(
    job madpca._job, moments madpca._moments[], solutions float8[], products float8[]) RETURNS madpca._fits[]
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET work_mem = '4MB' AS $$
DECLARE
    fits CONSTANT madpca._fits[] := madpca._make_fits(job.model, moments, solutions);
BEGIN
    -- Once for a new model, not at each update. MADlib has no such notice.
    IF (job).model.created_at = (job).model.updated_at AND (job).model.options -> 'scale' = 'false'
        AND job.task <> 'pca_train'
    THEN
        PERFORM madpca._report_dominant(job.model, fits);
    END IF;
    IF NOT job.stores THEN
        RETURN fits;
    END IF;
    PERFORM madpca._publish(job.model, fits, job.replace);
    IF products IS NOT NULL THEN
        UPDATE madpca._fits f SET products = _finish.products WHERE f.model = job.name;
    END IF;
    RETURN NULL;
END $$;

-- Runs a job until it is done, or until it is the client's turn. The client calls again with its answer.
-- After reading, that is a key and a width for each vector of moments, and the vectors end to end in numbers.
-- After solving, it is the moments that it was handed, the solutions in numbers, and any products or tolerance.
CREATE OR REPLACE FUNCTION madpca._advance(
    job madpca._job, moments madpca._moments[] DEFAULT NULL, keys text[] DEFAULT NULL, widths integer[] DEFAULT NULL,
    numbers float8[] DEFAULT NULL, products float8[] DEFAULT NULL, reached float8 DEFAULT NULL,
    passes integer DEFAULT NULL) RETURNS madpca._turn
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET jit = off AS $$
DECLARE
    solver madpca._solver := (SELECT s FROM madpca._solvers() AS s WHERE s.name = (job).plan.options.solver);
    held bytea;
    rows_cursor refcursor;
    problems bytea;
BEGIN
    LOOP
        CASE job.step
        WHEN 'announce' THEN
            job.step := 'read';
            IF job.has_client THEN
                RETURN madpca._reading_turn(job, solver);
            END IF;
        WHEN 'read' THEN
            job.step := 'check';
            IF job.task = 'refit' THEN  -- its moments come with its model
                CONTINUE;
            ELSIF NOT madpca._client_reads(job, solver) THEN
                EXECUTE madpca._fields_sql(solver.read, '$1') INTO moments, products, held, rows_cursor USING job.plan;
            ELSE
                moments := madpca._moments_from_vectors(job.plan, keys, widths, numbers, solver.summarizes);
            END IF;
            numbers := NULL;  -- frees them
        WHEN 'check' THEN
            job.step := 'solve';
            CASE job.task
            WHEN 'update' THEN
                job.model := madpca._updated_model(job.name, job.plan, solver.stored_as);
                moments := madpca._updated_moments(job.name, job.plan, moments);
            WHEN 'refit' THEN  -- in one statement, and so in one snapshot
                SELECT madpca._stored_moments(job.source), madpca._refitted_model(job, solver.stored_as)
                INTO moments, job.model;
            ELSE
                job.model := madpca._new_model(job.name, job.plan, solver.stored_as);
            END CASE;
        WHEN 'solve' THEN
            job.step := 'judge';
            IF madpca._client_solves(job, solver) THEN
                EXECUTE format('SELECT %s($1, $2)', solver.pose)
                INTO problems USING moments, madpca._options_of(job.model);
                RETURN ROW('{"do": "solve"}', record_send(job), madpca._send_moments(moments), problems,
                           NULL, NULL)::madpca._turn;
            END IF;
            EXECUTE madpca._fields_sql(solver.solve, '$1, $2, $3, $4, $5') INTO numbers, reached, passes
            USING job.plan, madpca._options_of(job.model), moments, held, rows_cursor;
            held := NULL;
        WHEN 'judge' THEN
            job.step := 'store';
            IF solver.iterates THEN
                job.model := madpca._with_tolerance(job.model, job.plan, reached, passes);
            ELSIF job.task = 'fit' AND NOT madpca._is_resolved(job.model, moments, numbers) THEN
                job.plan := madpca._plan_in_double(job.plan, solver);
                solver := (SELECT s FROM madpca._solvers() AS s WHERE s.name = (job).plan.options.solver);
                job.step := 'announce';
            END IF;
        WHEN 'store' THEN
            RETURN ROW('{"do": "nothing"}', NULL, NULL, NULL, job.model,
                       madpca._finish(job, moments, numbers, products))::madpca._turn;
        END CASE;
    END LOOP;
END $$;

-- Runs a job to its end in the server, and shows the model.
CREATE OR REPLACE FUNCTION madpca._run(job madpca._job) RETURNS SETOF madpca.variance
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off SET work_mem = '4MB' AS $$
BEGIN
    PERFORM madpca._advance(job);
    RETURN QUERY SELECT * FROM madpca.variance v WHERE v.model = job.name ORDER BY group_key, component;
END $$;

-- Apart from moments, because in PL/pgSQL an argument and a column cannot both be called features.
CREATE OR REPLACE FUNCTION madpca._moments_of(source text, caller_path text, given jsonb)
RETURNS TABLE (group_key jsonb, features text[], n float8, rows_dropped bigint,
               mean float8[], std_dev float8[], covariance float8[], correlation float8[])
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job madpca._job;
BEGIN
    job := madpca._start('moments', NULL, source, caller_path, given, stores => false);
    RETURN QUERY SELECT * FROM madpca._show_moments(job, NULL, NULL, NULL);
@include short_errors@
END $$;
