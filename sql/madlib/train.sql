-- pca_train and pca_sparse_train: fit's own pipeline, with the result written to tables instead of stored.

-- The options of fit, but for the features.
CREATE OR REPLACE FUNCTION madpca._madlib_options(
    relation oid, k integer, variance float8, grouping_cols text, lanczos_iter integer, use_correlation boolean)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    groups CONSTANT text[] := madpca._madlib_groups(
        relation, madpca._madlib_names(grouping_cols, 'grouping_cols'));
BEGIN
    PERFORM
        madpca._check_option(coalesce(k >= 1, false) OR variance IS NOT NULL AND coalesce(k, 0) = 0,
            'k', k, 'at least 1 (or give a share of the variance, such as 0.9)'),
        madpca._check_option(lanczos_iter >= 0, 'lanczos_iter', lanczos_iter, 'at least 0'),
        madpca._madlib_check_free(groups,
            '{row_id, principal_components, std_dev, proportion, column_mean}'::text[]
            || CASE WHEN use_correlation THEN '{column_scale}'::text[] END);
    RETURN jsonb_build_object('n_components', nullif(k, 0), 'variance', variance,
        'group_by', groups, 'scale', use_correlation, 'missing', 'drop', 'single_precision', false,
        'solver', 'covariance', 'called', 'pca_train');
END $$;

-- The residuals' sum of squares is what the eigenvalues that were not kept add up to, so it takes no second scan.
CREATE OR REPLACE FUNCTION madpca._madlib_write_training_summary(
    outputs madpca._madlib_outputs, source madpca._source, fits madpca._fits[], is_scaled boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM madpca._madlib_check_free(madpca._names(source.groups),
        '{rows_used, exec_time (ms), iter, recon_error, relative_recon_error, use_correlation}');
    PERFORM madpca._execute(source.caller_path, format($sql$
        CREATE TABLE %s AS
        SELECT f.rows_used::integer, %s::numeric AS "exec_time (ms)", f.n_components AS iter,
            pg_catalog.sqrt(rest)
                * pg_catalog.sqrt((f.n - '1') / f.n / pg_catalog.cardinality(f.mean)::double precision) AS recon_error,
            pg_catalog.sqrt(madpca._over(rest, f.total_variance)) AS relative_recon_error,
            %L::boolean AS use_correlation %s
        FROM %s f, LATERAL (
            SELECT coalesce(pg_catalog.sum(e), 0)
            FROM pg_catalog.unnest(f.eigenvalues[f.n_components + 1:]) AS e) AS s(rest)
        WHERE f.n_components > 0$sql$,
        outputs.summary, madpca._madlib_milliseconds(outputs), is_scaled,
        madpca._madlib_group_columns(source, madpca._keys(source, 'f')),
        madpca._with_keys_sql(source, 'pg_catalog.unnest($1)')), fits);
END $$;

-- A job that starts at the check, since cells have only one way to be read.
CREATE OR REPLACE FUNCTION madpca._madlib_sparse_job(cells madpca._source, options madpca._options)
RETURNS madpca._job
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plan madpca._plan;
BEGIN
    -- Beside a pass that sorts every cell, counting costs little.
    plan.group_count := CASE WHEN cells.groups = '{}' THEN 1 ELSE madpca._count_groups(cells) END;
    plan.source := madpca._as_matrix(cells);
    plan.options := options;
    PERFORM madpca._refuse_size(options, madpca._why_too_large(plan));
    PERFORM madpca._check_solvable(cells.width, options, true);
    RETURN ROW('pca_train', NULL, NULL, NULL, false, false, false, 'check', plan, NULL)::madpca._job;
END $$;

CREATE OR REPLACE FUNCTION madpca._madlib_finish(
    outputs madpca._madlib_outputs, job madpca._job, moments madpca._moments[], names_columns boolean) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    fits CONSTANT madpca._fits[] := (madpca._advance(job, moments)).fits;
    source madpca._source := (job).plan.source;
BEGIN
    IF NOT names_columns THEN
        source.features := NULL;
    END IF;
    PERFORM madpca._madlib_write(outputs, source, fits, (job).plan.options.scale);
    IF outputs.summary IS NOT NULL THEN
        PERFORM madpca._madlib_write_training_summary(outputs, source, fits, (job).plan.options.scale);
    END IF;
    PERFORM madpca._madlib_limit_grants(outputs, source.relation);
END $$;

CREATE OR REPLACE FUNCTION madpca.pca_train(
    source_table text, pc_table text, row_id text, k integer, grouping_cols text DEFAULT NULL,
    lanczos_iter integer DEFAULT 0, use_correlation boolean DEFAULT false, result_summary_table text DEFAULT NULL,
    variance float8 DEFAULT NULL) RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    caller_path CONSTANT pg_catalog.text := madpca._caller_path();
    relation CONSTANT pg_catalog.oid := madpca._find_relation(source_table, caller_path, 'source_table');
    options CONSTANT pg_catalog.jsonb := madpca._madlib_options(
        relation, k, variance, grouping_cols, lanczos_iter, use_correlation);
    features CONSTANT pg_catalog.text[] := madpca._madlib_features(relation,
        (madpca._madlib_column(relation, row_id, 'row_id')).name, (madpca._read_options(options)).group_by);
    outputs CONSTANT pg_catalog.record := madpca._madlib_claim(
        caller_path, pc_table, NULL, result_summary_table, '_mean');
BEGIN
    PERFORM madpca._madlib_finish(outputs, madpca._start('pca_train', NULL, source_table, caller_path,
        options || pg_catalog.jsonb_build_object('features', features), stores => false), NULL, names_columns => true);
END $$;
COMMENT ON FUNCTION madpca.pca_train(text, text, text, integer, text, integer, boolean, text, float8) IS
    'Writes the first k principal components of a table to pc_table, and its column means to <pc_table>_mean.';

CREATE OR REPLACE FUNCTION madpca.pca_train(
    source_table text, pc_table text, row_id text, variance float8, grouping_cols text DEFAULT NULL,
    lanczos_iter integer DEFAULT 0, use_correlation boolean DEFAULT false, result_summary_table text DEFAULT NULL)
RETURNS void
LANGUAGE sql VOLATILE AS $$
    SELECT madpca.pca_train(source_table, pc_table, row_id, NULL::integer,
        grouping_cols, lanczos_iter, use_correlation, result_summary_table, variance)
$$;
COMMENT ON FUNCTION madpca.pca_train(text, text, text, float8, text, integer, boolean, text) IS
    'As pca_train with k, but keeps the fewest components that reach this share of the variance.';

CREATE OR REPLACE FUNCTION madpca.pca_sparse_train(
    source_table text, pc_table text, row_id text, col_id text, val_id text, row_dim integer, col_dim integer,
    k integer, grouping_cols text DEFAULT NULL, lanczos_iter integer DEFAULT 0, use_correlation boolean DEFAULT false,
    result_summary_table text DEFAULT NULL, variance float8 DEFAULT NULL) RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    caller_path CONSTANT pg_catalog.text := madpca._caller_path();
    relation CONSTANT pg_catalog.oid := madpca._find_relation(source_table, caller_path, 'source_table');
    options CONSTANT pg_catalog.record := madpca._read_options(
        madpca._madlib_options(relation, k, variance, grouping_cols, lanczos_iter, use_correlation));
    cells CONSTANT pg_catalog.record := madpca._madlib_cells(
        relation, caller_path, ARRAY[row_id, col_id, val_id], row_dim, col_dim, options.group_by);
    outputs CONSTANT pg_catalog.record := madpca._madlib_claim(
        caller_path, pc_table, NULL, result_summary_table, '_mean');
    job CONSTANT pg_catalog.record := madpca._madlib_sparse_job(cells, options);
BEGIN
    PERFORM madpca._madlib_finish(outputs, job,
        madpca._checked_moments(job.plan, madpca._sparse_moments(cells, row_dim)), names_columns => false);
END $$;
COMMENT ON FUNCTION madpca.pca_sparse_train(
    text, text, text, text, text, integer, integer, integer, text, integer, boolean, text, float8) IS
    'As pca_train, for a matrix given as (row, column, value). Absent cells and NULL values are zeros.';

CREATE OR REPLACE FUNCTION madpca.pca_sparse_train(
    source_table text, pc_table text, row_id text, col_id text, val_id text, row_dim integer, col_dim integer,
    variance float8, grouping_cols text DEFAULT NULL, lanczos_iter integer DEFAULT 0,
    use_correlation boolean DEFAULT false, result_summary_table text DEFAULT NULL) RETURNS void
LANGUAGE sql VOLATILE AS $$
    SELECT madpca.pca_sparse_train(source_table, pc_table, row_id, col_id, val_id, row_dim, col_dim, NULL::integer,
        grouping_cols, lanczos_iter, use_correlation, result_summary_table, variance)
$$;
COMMENT ON FUNCTION madpca.pca_sparse_train(
    text, text, text, text, text, integer, integer, float8, text, integer, boolean, text) IS
    'As pca_sparse_train with k, but keeps the fewest components that reach this share of the variance.';
