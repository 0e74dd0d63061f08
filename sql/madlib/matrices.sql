-- covariance and correlation: the matrices of moments, with MADlib's divisor N and its filling of gaps.

-- Of the columns asked for, or else all but the groups: the numeric ones, and the others.
CREATE OR REPLACE FUNCTION madpca._madlib_targets(
    relation oid, target_cols text, groups text[], OUT numbers text[], OUT ignored text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation_name CONSTANT text := madpca._qualified(relation);
    columns CONSTANT madpca._column[] := madpca._columns(relation);
    asked CONSTANT text[] := ARRAY(
        SELECT name FROM unnest(madpca._madlib_names(nullif(btrim(target_cols), '*'), 'target_cols'))
            WITH ORDINALITY AS n(name, i) GROUP BY name ORDER BY min(i));
BEGIN
    SELECT array_agg(name) FILTER (WHERE is_number), array_agg(name) FILTER (WHERE NOT is_number) INTO numbers, ignored
    FROM (SELECT name, (is_default AND layout = 'columns' AND type <> 'money') IS TRUE AS is_number
          FROM unnest(madpca._as_features(CASE asked WHEN '{}' THEN columns
              ELSE madpca._pick(columns, asked, 'target_cols', relation_name) END))
          WHERE asked <> '{}' OR name <> ALL (groups)) AS c;
    IF numbers IS NULL THEN
        RAISE datatype_mismatch USING HINT = 'Cast numbers stored as text in a view: column::float8.',
            MESSAGE = format('%s has no numeric column%s', relation_name, ' among ' || madpca._list(ignored));
    END IF;
END $$;

-- The rows of a lower triangle. NULL stands for the upper one, so a correlation that does not exist is NaN.
CREATE OR REPLACE FUNCTION madpca._madlib_triangle(m madpca._moments, method text, bits integer[])
RETURNS TABLE (i integer, entries float8[])
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    matrix CONSTANT float8[] := (
        SELECT CASE method WHEN 'Covariance' THEN covariance ELSE array_replace(correlation, NULL, 'NaN') END
        FROM madpca._matrices(m, 0, bits));
BEGIN
    RETURN QUERY
    SELECT r, ARRAY(SELECT unnest(matrix[r:r][:r - 1])) || CASE method WHEN 'Covariance' THEN matrix[r][r] ELSE 1 END
    FROM generate_series(1, cardinality(m.anchor)) AS r;
END $$;

-- The summary shows the two tables' names as the caller wrote them.
CREATE OR REPLACE FUNCTION madpca._madlib_write_matrices(
    outputs madpca._madlib_outputs, source madpca._source, moments madpca._moments[],
    method varchar, source_table varchar, output_table varchar) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off SET extra_float_digits = 3 AS $$
DECLARE
    names CONSTANT text[] := madpca._names(source.features);
    moments_sql CONSTANT text := madpca._with_keys_sql(
        source, '(SELECT m, m.group_key FROM unnest($1) AS m WHERE m.rows_used > 0)');
    -- MADlib's labels are Python's, such as True and 1.0, and scripts compare with them.
    labels CONSTANT text[] := ARRAY(
        SELECT format(CASE
            WHEN type = 'boolean' THEN 'initcap(g.k%s::text) AS %I'
            WHEN type IN ('real', 'double precision')
                THEN $sql$regexp_replace(g.k%s::text, '(?<=^-?[0-9]+)$', '.0') AS %I$sql$
            ELSE 'g.k%s::text AS %I' END, ordinality, name)
        FROM unnest(source.groups) WITH ORDINALITY);
BEGIN
    EXECUTE format(
        'CREATE TABLE %s AS SELECT t.i AS column_position, $2[t.i] AS variable, %s
         FROM %s g, madpca._madlib_triangle(g.m, $3, $4) AS t',
        outputs.main, madpca._commas(
            labels || madpca._each('%s AS %I', madpca._numbered('t.entries[#]', cardinality(names)), names)),
        moments_sql)
    USING moments, names::varchar[], method::text, madpca._column_bits(source);
    EXECUTE format(
        'CREATE TABLE %s AS SELECT $3 AS method, $4 AS source, $5 AS output_table, $2 AS column_names %s,
             (g.m).anchor AS mean_vector, (g.m).rows_used AS total_rows_processed FROM %s g',
        outputs.second, madpca._madlib_group_columns(source, madpca._keys(source, 'g'), true), moments_sql)
    USING moments, names::varchar[], method, source_table, output_table;
END $$;

CREATE OR REPLACE FUNCTION madpca._madlib_matrix(
    method text, caller_path text, source_table text, output_table text, target_cols text, is_verbose boolean,
    grouping_cols text, n_groups_per_run integer) RETURNS text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation CONSTANT oid := madpca._find_relation(source_table, caller_path, 'source_table');
    groups CONSTANT text[] := madpca._madlib_names(grouping_cols, 'grouping_cols');
    targets CONSTANT record := madpca._madlib_targets(
        relation, target_cols, madpca._madlib_groups(relation, groups));
    outputs CONSTANT madpca._madlib_outputs := madpca._madlib_claim(
        caller_path, output_table, NULL, NULL, '_summary');
    plan madpca._plan;
    moments madpca._moments[];
BEGIN
    PERFORM
        madpca._check_option(
            n_groups_per_run >= 1 OR groups = '{}', 'n_groups_per_run', n_groups_per_run, 'at least 1'),
        madpca._madlib_check_free(groups || targets.numbers, '{column_position, variable}'),
        madpca._madlib_check_free(
            groups, '{method, source, output_table, column_names, mean_vector, total_rows_processed}');
    plan := madpca._make_plan(source_table, caller_path,
        jsonb_build_object('features', targets.numbers, 'group_by', groups, 'missing', 'mean', 'ddof', 0,
            'called', 'covariance'), solves => false);
    IF is_verbose THEN
        RAISE INFO 'reading about % rows of % with method "%"',
            round(plan.rows), (plan).source.name, (plan).kernel.method;
    END IF;
    moments := madpca._compute_moments(plan);
    PERFORM madpca._report_skipped((plan).source.name, moments,
        ARRAY(SELECT CASE rows_used WHEN 0 THEN 'a column has no values' END FROM unnest(moments)));
    PERFORM madpca._madlib_write_matrices(outputs, plan.source, moments, method, source_table, output_table);
    PERFORM madpca._madlib_limit_grants(outputs, relation);
    RETURN concat_ws(E'\n',
        format('%s of %s', method, madpca._list(targets.numbers)),
        'Grouped by ' || madpca._list(nullif(groups, '{}')),
        'Left out, as not numeric: ' || madpca._list(targets.ignored),
        format('Wrote %s and %s in %s ms',
            outputs.main, outputs.second, round(madpca._madlib_milliseconds(outputs))));
END $$;

CREATE OR REPLACE FUNCTION madpca.covariance(
    source_table text, output_table text, target_cols text DEFAULT NULL, "verbose" boolean DEFAULT false,
    grouping_cols text DEFAULT NULL, n_groups_per_run integer DEFAULT 10) RETURNS text
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN madpca._madlib_matrix('Covariance', madpca._caller_path(),
        source_table, output_table, target_cols, "verbose", grouping_cols, n_groups_per_run);
END $$;
COMMENT ON FUNCTION madpca.covariance(text, text, text, boolean, text, integer) IS
    'Writes the covariance matrix of a table''s numeric columns. It divides by N; a NULL counts as the mean.';

CREATE OR REPLACE FUNCTION madpca.correlation(
    source_table text, output_table text, target_cols text DEFAULT NULL, "verbose" boolean DEFAULT false,
    grouping_cols text DEFAULT NULL, n_groups_per_run integer DEFAULT 10) RETURNS text
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN madpca._madlib_matrix('Correlation', madpca._caller_path(),
        source_table, output_table, target_cols, "verbose", grouping_cols, n_groups_per_run);
END $$;
COMMENT ON FUNCTION madpca.correlation(text, text, text, boolean, text, integer) IS
    'Writes the correlation matrix of a table''s numeric columns. A NULL counts as its column''s mean.';
