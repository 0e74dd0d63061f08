-- The solver "randomized": one pass for the means and scales, then passes that multiply a few vectors by the
-- covariance matrix without forming it. madpca/kernels/wide.py does the arithmetic.

-- The relative error of the kept eigenvalues at which it stops.
CREATE OR REPLACE FUNCTION madpca._tolerance() RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 1e-6;

-- How many vectors it iterates on. The spare ones speed up the last of the kept.
CREATE OR REPLACE FUNCTION madpca._iterated_vectors(options madpca._options) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN (options).n_components + greatest(10, (options).n_components / 5);

-- Three sets of vectors, their images, and the temporary copies of both; and a block of rows.
CREATE OR REPLACE FUNCTION madpca._randomized_mb(plan madpca._plan) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 128.0 * (plan).source.width * (madpca._iterated_vectors(plan.options) + 2) / 2 ^ 20
    + madpca._data_mb(plan.options) / 8;

CREATE OR REPLACE FUNCTION madpca._assess_randomized(plan madpca._plan) RETURNS madpca._verdict
LANGUAGE sql STABLE
RETURN ROW('the solver randomized ' || CASE
    WHEN (plan).source.groups <> '{}' THEN 'takes no group_by, since each group would need passes of its own'
    WHEN madpca._in_plain_sql(madpca._with_wide_method(plan))
        THEN 'needs the method numpy or client, since its passes would take hours in SQL'
    WHEN (plan).options.n_components IS NULL THEN 'needs n_components, which with variance is the upper limit'
    WHEN madpca._randomized_mb(plan) > madpca._data_mb(plan.options) THEN format(
        'needs about %s MB for %s of %s features, but %s',
        ceil((madpca._randomized_mb(plan) - madpca._data_mb(plan.options) / 8) * 8 / 7),
        madpca._counted((plan).options.n_components, 'component'), (plan).source.width,
        madpca._allowance(plan.options)) END, false)::madpca._verdict;

-- spare_bytes are left over to keep rows in.
CREATE OR REPLACE FUNCTION madpca._randomized_settings(plan madpca._plan) RETURNS json
LANGUAGE sql STABLE
RETURN json_build_object('vectors', madpca._iterated_vectors(plan.options), 'tolerance', madpca._tolerance(),
    'extra_passes', (plan).options.extra_passes, 'seed', coalesce((plan).options.seed, 0) & 2147483647,
    'spare_bytes', (madpca._data_mb(plan.options) - madpca._randomized_mb(plan)) * 2 ^ 20);

CREATE OR REPLACE FUNCTION madpca._read_randomized(plan madpca._plan) RETURNS madpca._reading
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    layout CONSTANT json := to_json(madpca._layout(plan));
    rows_cursor CONSTANT refcursor := madpca._open_blocks(plan);
    query CONSTANT text := format(
        'SELECT madpca._numpy_summarize($1, block, $2) FROM (%s) AS b WHERE block IS NOT NULL',
        madpca._next_block_sql(plan, rows_cursor));
    state bytea;
    merged bytea;
    summary float8[];
BEGIN
    LOOP
        EXECUTE query INTO merged USING state, layout;
        EXIT WHEN merged IS NULL;
        state := merged;
    END LOOP;
    EXECUTE 'SELECT madpca._numpy_summary($1)' INTO summary USING state;
    RETURN ROW(madpca._moments_from_vectors(plan, ARRAY['{}'], NULL, summary, are_summaries => true),
               NULL, NULL, rows_cursor)::madpca._reading;
END $$;

CREATE OR REPLACE FUNCTION madpca._solve_randomized(
    plan madpca._plan, options madpca._options, moments madpca._moments[], held bytea, rows_cursor refcursor,
    OUT solved madpca._solved)
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE 'SELECT * FROM madpca._numpy_randomized($1, $2, $3, $4)' INTO solved
    USING madpca._next_block_sql(plan, rows_cursor), to_json(madpca._layout(plan)),
        madpca._recipe_json(moments[1], options), madpca._randomized_settings(plan);
    CLOSE rows_cursor;
END $$;

CREATE OR REPLACE FUNCTION madpca._brief_randomized(plan madpca._plan) RETURNS jsonb
LANGUAGE sql VOLATILE
RETURN (SELECT jsonb_build_object('query', madpca._next_block_sql(plan, c), 'rows_cursor', c,
                                  'settings', madpca._randomized_settings(plan)::text)
        FROM madpca._open_blocks(plan) AS c);
