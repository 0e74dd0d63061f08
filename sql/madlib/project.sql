-- pca_project and pca_sparse_project: apply's own query, for a model that is read from tables.

-- The model's groups, as columns of the relation.
CREATE OR REPLACE FUNCTION @extschema@._madlib_model_groups(model @extschema@._models, relation oid) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    groups CONSTANT text[] := (@extschema@._read_options(model.options)).group_by;
BEGIN
    PERFORM @extschema@._madlib_check_free(groups, '{row_vec}');
    RETURN @extschema@._madlib_groups(relation, groups);
END $$;

-- By name if the source has all the names that the model knows. Else by position, unless a name contradicts that.
CREATE OR REPLACE FUNCTION @extschema@._madlib_match(model @extschema@._models, offered text[], relation_name text)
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
                model.source, @extschema@._list(model.columns), relation_name, @extschema@._list(offered));
    ELSIF cardinality(offered) > 1 THEN
        RAISE NOTICE 'matched by position to the features of %: %', model.source, @extschema@._list(offered);
    END IF;
    RETURN offered;
END $$;

-- The groups that fit a source whose rows all have one width.
CREATE OR REPLACE FUNCTION @extschema@._madlib_fits_for(
    model @extschema@._models, fits @extschema@._fits[], source @extschema@._source) RETURNS @extschema@._fits[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fitting CONSTANT @extschema@._fits[] := ARRAY(
        SELECT f FROM unnest(fits) AS f WHERE cardinality(f.mean) = source.width OR source.width IS NULL);
BEGIN
    IF fitting = '{}' THEN
        RAISE datatype_mismatch USING MESSAGE = format('the model in %s has %s, but %s has %s',
            model.source, @extschema@._counted(cardinality(fits[1].mean), 'feature'), source.name, source.width);
    END IF;
    RETURN fitting;
END $$;

-- The query of the scores, or of the residuals.
CREATE OR REPLACE FUNCTION @extschema@._madlib_vectors_sql(
    model @extschema@._models, fits @extschema@._fits[], source @extschema@._source, id_sql text, of_residuals boolean)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    carried CONSTANT text[] := ARRAY(SELECT key_sql FROM unnest(source.groups)) || id_sql;
    m CONSTANT @extschema@._model_sql := @extschema@._model_sql_for(
        model, fits, 'pg_catalog.unnest($1)', source, NULL, cardinality(carried));
    p CONSTANT @extschema@._projection := @extschema@._project_sql(model, m, source, carried, of_residuals);
BEGIN
    RETURN format('SELECT r.c%s AS row_id, %s AS row_vec %s FROM %s', cardinality(carried),
        CASE WHEN of_residuals THEN @extschema@._array_sql(m, p.residuals, 'r.width')
             ELSE @extschema@._array_sql(m, p.scores, 'r.k') END,
        @extschema@._madlib_group_columns(source, @extschema@._numbered('r.c#', cardinality(source.groups))),
        p.from_sql);
END $$;

-- Over the rows that have scores. The input is taken over the scale, as the residuals are.
CREATE OR REPLACE FUNCTION @extschema@._madlib_dense_squares(
    model @extschema@._models, fits @extschema@._fits[], source @extschema@._source)
RETURNS @extschema@._madlib_squares[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    carried CONSTANT text[] := ARRAY(SELECT key_sql FROM unnest(source.groups));
    m CONSTANT @extschema@._model_sql := @extschema@._model_sql_for(
        model, fits, format('pg_catalog.unnest(%s)', @extschema@._literal(fits)), source, NULL, cardinality(carried),
        '{"f.mean[:] AS means", "f.scale[:] AS scales"}');
    p CONSTANT @extschema@._projection := @extschema@._project_sql(model, m, source, carried, true);
    origins CONSTANT text[] := CASE WHEN m.join_sql = ''
        THEN @extschema@._each('%s / coalesce(%s, 1)', m.means, @extschema@._floats_sql(fits[1].scale))
        ELSE @extschema@._numbered('coalesce(r.means[#] / r.scales[#], 0)', m.width) END;
    query CONSTANT text := format('SELECT %s, pg_catalog.sum(residual), pg_catalog.sum(input) FROM %s r %s',
        @extschema@._group_key_sql(source, 'r'),
        @extschema@._fenced(@extschema@._numbered('r.c# AS k#', cardinality(carried)) || @extschema@._each(
            'CASE WHEN r.ok THEN %s END AS %s', ARRAY[
                @extschema@._sum_sql(@extschema@._each('%1$s * %1$s', p.residuals)),
                @extschema@._sum_sql(@extschema@._each(
                    replace('# * #', '#', @extschema@._flush_sql('%1$s + %2$s')), p.standardized, origins))],
            '{residual, input}'), p.from_sql),
        @extschema@._group_by_sql(source, 'r'));
BEGIN
    RETURN ARRAY(SELECT q::@extschema@._madlib_squares FROM @extschema@._query(source.caller_path, query)
                 AS q(group_key jsonb, residual float8, input float8) ORDER BY group_key);
END $$;

-- Writes the scores that scores_sql gives, then the residuals and the summary. squares are computed unless given.
CREATE OR REPLACE FUNCTION @extschema@._madlib_project(
    outputs @extschema@._madlib_outputs, model @extschema@._models, fits @extschema@._fits[],
    source @extschema@._source, id_sql text, scores_sql text, squares @extschema@._madlib_squares[] DEFAULT '{}')
RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF @extschema@._write_table(outputs.main, scores_sql, source.caller_path, fits, 'row_vec') = 0 THEN
        RAISE data_exception USING MESSAGE = format('%s is empty: it has no rows', source.name);
    END IF;
    IF outputs.second IS NOT NULL THEN
        PERFORM @extschema@._execute(source.caller_path, format('CREATE TABLE %s AS %s',
            outputs.second, @extschema@._madlib_vectors_sql(model, fits, source, id_sql, true)), fits);
    END IF;
    IF outputs.summary IS NULL THEN
        RETURN;
    END IF;
    PERFORM @extschema@._madlib_check_free(
        @extschema@._names(source.groups), '{exec_time, residual_norm, relative_residual_norm}');
    IF squares = '{}' THEN
        squares := @extschema@._madlib_dense_squares(model, fits, source);
    END IF;
    PERFORM @extschema@._execute(source.caller_path, format($sql$
        CREATE TABLE %s AS
        SELECT %s::double precision AS exec_time, pg_catalog.sqrt(s.residual) AS residual_norm,
            CASE WHEN s.input > '0' THEN pg_catalog.sqrt(s.residual) / pg_catalog.sqrt(s.input)
                 WHEN s.residual IS NOT NULL THEN 0 END AS relative_residual_norm %s
        FROM %s s$sql$,
        outputs.summary, @extschema@._madlib_milliseconds(outputs),
        @extschema@._madlib_group_columns(source, @extschema@._keys(source, 's')),
        @extschema@._with_keys_sql(source, format('pg_catalog.unnest(%s)', @extschema@._literal(squares)))));
END $$;

CREATE OR REPLACE FUNCTION @extschema@._madlib_project_dense(
    relation oid, caller_path text, pc_table text, row_id text, outputs @extschema@._madlib_outputs) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT record := @extschema@._madlib_read(pc_table, caller_path);
    id CONSTANT @extschema@._column := @extschema@._madlib_column(relation, row_id, 'row_id');
    id_sql CONSTANT text := format('t.%I%s', id.name, CASE id.type WHEN 'smallint' THEN '::integer' END);
    groups CONSTANT text[] := @extschema@._madlib_model_groups(stored.model, relation);
    features CONSTANT text[] := @extschema@._madlib_match(
        stored.model, @extschema@._madlib_features(relation, id.name, groups), @extschema@._qualified(relation));
    source CONSTANT @extschema@._source := @extschema@._keyed_as_model(
        @extschema@._describe(
            relation, caller_path, @extschema@._read_options(jsonb_build_object('features', features, 'group_by', groups))),
        stored.model, ARRAY(SELECT group_key FROM unnest(stored.fits)));
    fits CONSTANT @extschema@._fits[] := @extschema@._madlib_fits_for(stored.model, stored.fits, source);
BEGIN
    PERFORM @extschema@._madlib_project(outputs, stored.model, fits, source, id_sql,
        @extschema@._madlib_vectors_sql(stored.model, fits, source, id_sql, false));
    PERFORM @extschema@._madlib_limit_grants(outputs, relation);
END $$;

-- The planner knows nothing of these joins' sizes. A nested loop would be quadratic, and a sort would carry vectors.
CREATE OR REPLACE FUNCTION @extschema@._madlib_project_sparse(
    relation oid, caller_path text, pc_table text, written text[], row_dim integer, col_dim integer,
    outputs @extschema@._madlib_outputs) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off SET enable_mergejoin = off SET work_mem = '64MB' AS $$
DECLARE
    stored CONSTANT record := @extschema@._madlib_read(pc_table, caller_path);
    cells CONSTANT @extschema@._source := @extschema@._keyed_as_model(
        @extschema@._madlib_cells(
            relation, caller_path, written, row_dim, col_dim, @extschema@._madlib_model_groups(stored.model, relation)),
        stored.model, ARRAY(SELECT group_key FROM unnest(stored.fits)));
    fits CONSTANT @extschema@._fits[] := @extschema@._madlib_fits_for(stored.model, stored.fits, cells);
BEGIN
    PERFORM @extschema@._madlib_project(outputs, stored.model, fits, @extschema@._streamed_rows(cells, row_dim), 't.r',
        format('SELECT s.r AS row_id, s.scores AS row_vec %s FROM %s s',
            @extschema@._madlib_group_columns(cells, @extschema@._keys(cells, 's')),
            @extschema@._sparse_scores_sql(cells, row_dim, fits, 'pg_catalog.unnest($1)')),
        ARRAY(SELECT s::@extschema@._madlib_squares FROM @extschema@._sparse_squares(cells, row_dim, fits) AS s
              WHERE outputs.summary IS NOT NULL));
    PERFORM @extschema@._madlib_limit_grants(outputs, relation);
END $$;

CREATE OR REPLACE FUNCTION @extschema@.pca_project(
    source_table text, pc_table text, out_table text, row_id text,
    residual_table text DEFAULT NULL, result_summary_table text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    caller_path CONSTANT pg_catalog.text := @extschema@._caller_path();
BEGIN
    PERFORM @extschema@._madlib_project_dense(
        @extschema@._find_relation(source_table, caller_path, 'source_table'), caller_path, pc_table, row_id,
        @extschema@._madlib_claim(caller_path, out_table, residual_table, result_summary_table));
END $$;
COMMENT ON FUNCTION @extschema@.pca_project(text, text, text, text, text, text) IS
    'Writes the scores of every row of a table to out_table, for the model that pca_train left in pc_table.';

CREATE OR REPLACE FUNCTION @extschema@.pca_sparse_project(
    source_table text, pc_table text, out_table text, row_id text, col_id text, val_id text,
    row_dim integer, col_dim integer, residual_table text DEFAULT NULL, result_summary_table text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    caller_path CONSTANT pg_catalog.text := @extschema@._caller_path();
BEGIN
    PERFORM @extschema@._madlib_project_sparse(
        @extschema@._find_relation(source_table, caller_path, 'source_table'), caller_path, pc_table,
        ARRAY[row_id, col_id, val_id], row_dim, col_dim,
        @extschema@._madlib_claim(caller_path, out_table, residual_table, result_summary_table));
END $$;
COMMENT ON FUNCTION @extschema@.pca_sparse_project(text, text, text, text, text, text, integer, integer, text, text) IS
    'As pca_project, for a matrix given as (row, column, value). Absent rows are zeros, and get scores too.';
