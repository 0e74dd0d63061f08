-- The solver "randomized": one pass for the means and scales, then passes that multiply a few vectors by the
-- covariance matrix without forming it. madpca/kernels/wide.py does the arithmetic.

-- The relative error of the kept eigenvalues at which it stops.
CREATE OR REPLACE FUNCTION madpca._tolerance() RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 1e-6;

-- Vectors to iterate on, tolerance, extra passes or -1, seed, and the bytes left over to keep rows in.
CREATE OR REPLACE FUNCTION madpca._randomized_settings(plan madpca._plan) RETURNS float8[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY[madpca._iterated_vectors(plan.options), madpca._tolerance(),
    coalesce((plan).options.extra_passes, -1), coalesce((plan).options.seed, 0) & 2147483647,
    (madpca._data_mb(plan.options) - madpca._randomized_mb(plan)) * 2 ^ 20];

-- The job, with the tolerance that was reached. Falling short is an error, unless the user set the passes.
CREATE OR REPLACE FUNCTION madpca._with_tolerance(job madpca._job, reached float8, passes float8)
RETURNS madpca._job
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    model madpca._models := job.model;
    outcome CONSTANT text := format('after %s passes the eigenvalues of %s have a relative error of up to %s, not %s',
        passes, model.source, trim(to_char(reached, '9.9EEEE')), madpca._tolerance());
BEGIN
    IF reached > (model.options -> 'tolerance')::float8 THEN
        RAISE data_exception USING MESSAGE = 'the solver randomized did not converge: ' || outcome, HINT =
            'Set scale if the features differ greatly in size, or ask for fewer components. Leave extra_passes out to '
            'allow more passes, or give it with solver set to randomized to accept an approximation.';
    ELSIF reached > madpca._tolerance() THEN
        RAISE NOTICE '%', outcome USING HINT = 'Leave extra_passes out to iterate until they are accurate.';
    END IF;
    model.options := model.options || jsonb_build_object('tolerance', reached);
    job.model := model;
    RETURN job;
END $$;

CREATE OR REPLACE FUNCTION madpca._solve_randomized(name text, plan madpca._plan, replace boolean)
RETURNS madpca._solved
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    layout CONSTANT integer[] := madpca._layout(plan);
    opened CONSTANT record := madpca._open_blocks(plan);
    rows_cursor refcursor := opened.rows_cursor;
    moments madpca._moments[] := '{}';
    job madpca._job;
    state bytea;
    merged bytea;
    numbers float8[];
BEGIN
    LOOP
        EXECUTE format('SELECT madpca._numpy_summarize($1, block, $2) FROM (%s) AS b WHERE block IS NOT NULL',
                       opened.next_block_sql) INTO merged USING state, layout;
        EXIT WHEN merged IS NULL;
        state := merged;
    END LOOP;
    IF state IS NOT NULL THEN
        EXECUTE 'SELECT madpca._numpy_summary($1)' INTO numbers USING state;
        moments := ARRAY[madpca._summary_moments(plan.source, '{}', numbers)];
    END IF;
    job := madpca._wide_job(name, plan, moments, replace);
    EXECUTE 'SELECT madpca._numpy_randomized($1, $2, $3, $4)' INTO numbers USING opened.next_block_sql, layout,
        madpca._recipe(moments[1], plan.options), madpca._randomized_settings(plan);
    CLOSE rows_cursor;
    job := madpca._with_tolerance(job, numbers[1], numbers[2]);
    RETURN ROW(job, coalesce(numbers[3:], '{}'), NULL)::madpca._solved;
END $$;
