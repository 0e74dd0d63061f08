-- pca_project and pca_sparse_project: apply's own query, for a model that is read from tables.

-- The model's groups, as columns of the relation.
CREATE OR REPLACE FUNCTION madpca._madlib_model_groups(model madpca._models, relation oid) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    groups CONSTANT text[] := (madpca._read_options(model.options)).group_by;
BEGIN
    PERFORM madpca._madlib_check_free(groups, '{row_vec}');
    RETURN madpca._madlib_groups(relation, groups);
END $$;

-- By name if the source has all the names that the model knows. Else by position, unless a name contradicts that.
CREATE OR REPLACE FUNCTION madpca._madlib_match(model madpca._models, offered text[], relation_name text)
RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF model.columns <@ offered THEN
        RETURN model.columns;
    ELSIF cardinality(offered) > 1 AND EXISTS (
        SELECT FROM unnest(offered, model.columns) AS pair(given, trained)
        WHERE given <> trained AND given = ANY (model.columns))
    THEN
        RAISE undefined_column USING HINT = 'Give the columns the names that they had in training, in a view.',
            MESSAGE = format('%s was trained on the columns %s, but %s has %s',
                model.source, madpca._list(model.columns), relation_name, madpca._list(offered));
    ELSIF cardinality(offered) > 1 THEN
        RAISE NOTICE 'matched by position to the features of %: %', model.source, madpca._list(offered);
    END IF;
    RETURN offered;
END $$;

-- The groups that fit a source whose rows all have one width.
CREATE OR REPLACE FUNCTION madpca._madlib_fits_for(
    model madpca._models, fits madpca._fits[], source madpca._source) RETURNS madpca._fits[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fitting CONSTANT madpca._fits[] := ARRAY(
        SELECT f FROM unnest(fits) AS f WHERE cardinality(f.mean) = source.width OR source.width IS NULL);
BEGIN
    IF fitting = '{}' THEN
        RAISE datatype_mismatch USING MESSAGE = format('the model in %s has %s, but %s has %s',
            model.source, madpca._counted(cardinality(fits[1].mean), 'feature'), source.name, source.width);
    END IF;
    RETURN fitting;
END $$;

-- The query of the scores, or of the residuals: the scorer names that array after its task.
CREATE OR REPLACE FUNCTION madpca._madlib_vectors_sql(
    model madpca._models, fits madpca._fits[], source madpca._source, id_sql text, task text) RETURNS text
LANGUAGE sql STABLE
RETURN format('SELECT r.row_id, r.%s AS row_vec %s FROM (%s) r',
    task, madpca._madlib_group_columns(source, madpca._keys(source, 'r')),
    madpca._results_sql(
        madpca._scored(madpca._scorer_for(
            model, fits, source, task, ARRAY(SELECT key_sql FROM unnest((source).groups)) || id_sql)),
        madpca._keys(source) || '{row_id}'));

-- Over the rows that have scores.
CREATE OR REPLACE FUNCTION madpca._madlib_dense_squares(
    model madpca._models, fits madpca._fits[], source madpca._source) RETURNS madpca._madlib_squares[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s CONSTANT madpca._scorer := madpca._scorer_for(model, fits, source, 'residuals',
        ARRAY(SELECT key_sql FROM unnest(source.groups)),
        fits_sql => format('pg_catalog.unnest(%s)', madpca._literal(fits)));
    query CONSTANT text := format(
        'SELECT %s, pg_catalog.sum(residual), pg_catalog.sum(input) FROM (%s OFFSET ''0'') r %s',
        madpca._group_key_sql(source, 'r'), madpca._results_sql(madpca._scored(s), madpca._keys(source)),
        madpca._group_by_sql(source, 'r'));
BEGIN
    RETURN ARRAY(SELECT q::madpca._madlib_squares FROM madpca._query(source.caller_path, query)
                 AS q(group_key jsonb, residual float8, input float8) ORDER BY group_key);
END $$;

-- Writes the scores that scores_sql gives, then the residuals, and the summary of the squares.
CREATE OR REPLACE FUNCTION madpca._madlib_project(
    outputs madpca._madlib_outputs, model madpca._models, fits madpca._fits[],
    source madpca._source, id_sql text, scores_sql text, squares madpca._madlib_squares[]) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    written CONSTANT bigint := madpca._execute(
        source.caller_path, format('CREATE TABLE %s AS %s', outputs.main, scores_sql), fits);
BEGIN
    PERFORM madpca._report_nulls(outputs.main, 'row_vec', written, fits);
    IF written = 0 THEN
        RAISE data_exception USING MESSAGE = format('%s is empty: it has no rows', source.name);
    END IF;
    IF outputs.second IS NOT NULL THEN
        PERFORM madpca._execute(source.caller_path, format('CREATE TABLE %s AS %s',
            outputs.second, madpca._madlib_vectors_sql(model, fits, source, id_sql, 'residuals')), fits);
    END IF;
    IF outputs.summary IS NOT NULL THEN
        PERFORM madpca._madlib_check_free(
            madpca._names(source.groups), '{exec_time, residual_norm, relative_residual_norm}');
        PERFORM madpca._execute(source.caller_path, format($sql$
            CREATE TABLE %s AS
            SELECT %s::double precision AS exec_time, pg_catalog.sqrt(s.residual) AS residual_norm,
                CASE WHEN s.input > '0' THEN pg_catalog.sqrt(s.residual) / pg_catalog.sqrt(s.input)
                     WHEN s.residual IS NOT NULL THEN 0 END AS relative_residual_norm %s
            FROM %s s$sql$,
            outputs.summary, madpca._madlib_milliseconds(outputs),
            madpca._madlib_group_columns(source, madpca._keys(source, 's')),
            madpca._with_keys_sql(source, format('pg_catalog.unnest(%s)', madpca._literal(squares)))));
    END IF;
    PERFORM madpca._madlib_limit_grants(outputs, source.relation);
END $$;

CREATE OR REPLACE FUNCTION madpca._madlib_project_dense(
    relation oid, caller_path text, pc_table text, row_id text, outputs madpca._madlib_outputs) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT record := madpca._madlib_read(pc_table, caller_path);
    id CONSTANT madpca._column := madpca._madlib_column(relation, row_id, 'row_id');
    id_sql CONSTANT text := format('t.%I%s', id.name, CASE id.type WHEN 'smallint' THEN '::integer' END);
    groups CONSTANT text[] := madpca._madlib_model_groups(stored.model, relation);
    features CONSTANT text[] := madpca._madlib_match(
        stored.model, madpca._madlib_features(relation, id.name, groups), madpca._qualified(relation));
    source CONSTANT madpca._source := madpca._keyed_as_model(
        madpca._describe(
            relation, caller_path, madpca._read_options(jsonb_build_object('features', features, 'group_by', groups))),
        stored.model, ARRAY(SELECT group_key FROM unnest(stored.fits)));
    fits CONSTANT madpca._fits[] := madpca._madlib_fits_for(stored.model, stored.fits, source);
BEGIN
    PERFORM madpca._madlib_project(outputs, stored.model, fits, source, id_sql,
        madpca._madlib_vectors_sql(stored.model, fits, source, id_sql, 'scores'),
        CASE WHEN outputs.summary IS NOT NULL THEN madpca._madlib_dense_squares(stored.model, fits, source) END);
END $$;

-- The planner knows nothing of these joins' sizes. A nested loop would be quadratic, and a sort would carry vectors.
CREATE OR REPLACE FUNCTION madpca._madlib_project_sparse(
    relation oid, caller_path text, pc_table text, written text[], row_dim integer, col_dim integer,
    outputs madpca._madlib_outputs) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off SET enable_mergejoin = off SET work_mem = '64MB' AS $$
DECLARE
    stored CONSTANT record := madpca._madlib_read(pc_table, caller_path);
    cells CONSTANT madpca._source := madpca._keyed_as_model(
        madpca._madlib_cells(
            relation, caller_path, written, row_dim, col_dim, madpca._madlib_model_groups(stored.model, relation)),
        stored.model, ARRAY(SELECT group_key FROM unnest(stored.fits)));
    fits CONSTANT madpca._fits[] := madpca._madlib_fits_for(stored.model, stored.fits, cells);
    streamed CONSTANT madpca._source := madpca._streamed_rows(cells, row_dim);
BEGIN
    PERFORM madpca._madlib_project(outputs, stored.model, fits, streamed, 't.r',
        format('SELECT s.r AS row_id, s.scores AS row_vec %s FROM %s s',
            madpca._madlib_group_columns(cells, madpca._keys(cells, 's')),
            madpca._sparse_scores_sql(cells, row_dim, fits, 'pg_catalog.unnest($1)')),
        CASE WHEN outputs.summary IS NOT NULL THEN coalesce(
            (SELECT array_agg(s::madpca._madlib_squares) FROM madpca._sparse_squares(cells, row_dim, fits) AS s),
            madpca._madlib_dense_squares(stored.model, fits, streamed)) END);
END $$;

CREATE OR REPLACE FUNCTION madpca.pca_project(
    source_table text, pc_table text, out_table text, row_id text,
    residual_table text DEFAULT NULL, result_summary_table text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    caller_path CONSTANT pg_catalog.text := madpca._caller_path();
BEGIN
    PERFORM madpca._madlib_project_dense(
        madpca._find_relation(source_table, caller_path, 'source_table'), caller_path, pc_table, row_id,
        madpca._madlib_claim(caller_path, out_table, residual_table, result_summary_table));
END $$;
COMMENT ON FUNCTION madpca.pca_project(text, text, text, text, text, text) IS
    'Writes the scores of every row of a table to out_table, for the model that pca_train left in pc_table.';

CREATE OR REPLACE FUNCTION madpca.pca_sparse_project(
    source_table text, pc_table text, out_table text, row_id text, col_id text, val_id text,
    row_dim integer, col_dim integer, residual_table text DEFAULT NULL, result_summary_table text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    caller_path CONSTANT pg_catalog.text := madpca._caller_path();
BEGIN
    PERFORM madpca._madlib_project_sparse(
        madpca._find_relation(source_table, caller_path, 'source_table'), caller_path, pc_table,
        ARRAY[row_id, col_id, val_id], row_dim, col_dim,
        madpca._madlib_claim(caller_path, out_table, residual_table, result_summary_table));
END $$;
COMMENT ON FUNCTION madpca.pca_sparse_project(text, text, text, text, text, text, integer, integer, text, text) IS
    'As pca_project, for a matrix given as (row, column, value). Absent rows are zeros, and get scores too.';
