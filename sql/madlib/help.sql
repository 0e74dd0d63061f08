-- The help forms. Summaries and signatures come from the catalog, so they cannot go out of date.

CREATE OR REPLACE FUNCTION madpca._madlib_help(name text, topic text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    qualified CONSTANT text := format('%s.%s', madpca._schema()::regnamespace, name);
    summary text;
    calls text;
BEGIN
    SELECT (array_agg(obj_description(oid, 'pg_proc') ORDER BY pronargs DESC))[1],
        string_agg(format(E'SELECT %s(\n    %s);', qualified,
            replace(pg_get_function_arguments(oid), ', ', E',\n    ')),
                   E'\n\n' ORDER BY pronargs DESC)
    INTO summary, calls FROM pg_proc WHERE pronamespace = madpca._schema() AND proname = name AND pronargs > 1;
    IF coalesce(lower(topic), '') NOT IN ('usage', 'help', '?') THEN
        RETURN format(E'%s\n\nFor the arguments and the output tables: SELECT %s(''usage'');', summary, qualified);
    ELSIF name LIKE 'matrix%' THEN
        RETURN concat_ws(E'\n\n', summary, 'Usage:', calls, concat_ws(E'\n',
            'in_args:  the input''s columns, by default ''row=row_num, col=col_num, val=val''',
            'out_args: the output''s columns, by default those of in_args',
            'A sparse matrix has row, col and val. A dense one has row, and an array in val.'));
    END IF;
    RETURN concat_ws(E'\n\n', summary, 'Usage:', calls, 'Output tables, each also with the grouping columns:', CASE
        WHEN name LIKE '%train' THEN concat_ws(E'\n',
            'pc_table:             row_id, principal_components, std_dev, proportion',
            '<pc_table>_mean:      column_mean, and with use_correlation also column_scale',
            'result_summary_table: rows_used, "exec_time (ms)", iter, recon_error, relative_recon_error,',
            '                      use_correlation')
        WHEN name LIKE '%project' THEN concat_ws(E'\n',
            'out_table, residual_table: row_id, row_vec',
            'result_summary_table:      exec_time, residual_norm, relative_residual_norm')
        ELSE concat_ws(E'\n',
            'output_table:           column_position, variable, and a column per variable (the lower triangle)',
            '<output_table>_summary: method, source, output_table, column_names, mean_vector, total_rows_processed')
    END);
END $$;

-- Each function has a form that gives its help, under MADlib's name for the argument.
-- A first install takes OR REPLACE out only at the start of a line, so the template is not indented.
DO $$
DECLARE
    form record;
BEGIN
    FOR form IN
        SELECT unnest('{pca_train, pca_sparse_train, pca_project, pca_sparse_project}'::text[]) AS name,
            'usage_string' AS argument
        UNION ALL SELECT unnest('{covariance, correlation}'::text[]), 'input_message'
        UNION ALL SELECT unnest('{matrix_densify, matrix_sparsify}'::text[]), 'message'
    LOOP
        EXECUTE format($sql$
CREATE OR REPLACE FUNCTION %1$s.%2$s(%3$s text DEFAULT NULL) RETURNS text
LANGUAGE sql STABLE RETURN madpca._madlib_help(%2$L, %3$s);
COMMENT ON FUNCTION %1$s.%2$s(text) IS 'Help on %2$s; ''usage'' gives more.'$sql$,
            madpca._schema()::regnamespace, form.name, form.argument);
    END LOOP;
END $$;
