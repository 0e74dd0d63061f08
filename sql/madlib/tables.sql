-- A model in MADlib's layout: a table of components, and one of means that is named after it.
-- What changes the scores is in their columns, so that copies work. The features' names are only in a comment.

-- source gives the groups' types, and its features are recorded unless it has none.
CREATE OR REPLACE FUNCTION madpca._madlib_write(
    outputs madpca._madlib_outputs, source madpca._source, fits madpca._fits[], is_scaled boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fits_sql CONSTANT text := madpca._with_keys_sql(source, 'pg_catalog.unnest($1)');
    groups_sql CONSTANT text := madpca._madlib_group_columns(source, madpca._keys(source, 'f'));
BEGIN
    PERFORM madpca._execute(source.caller_path, format($sql$
        CREATE TABLE %s AS
        SELECT c AS row_id, ARRAY(SELECT pg_catalog.unnest(f.components[c:c])) AS principal_components,
            pg_catalog.sqrt(f.eigenvalues[c]) AS std_dev,
            least(madpca._over(f.eigenvalues[c], f.total_variance), 1) AS proportion %s
        FROM %s f, pg_catalog.generate_series(1, f.n_components) AS c$sql$,
        outputs.main, groups_sql, fits_sql), fits);
    PERFORM madpca._execute(source.caller_path, format(
        'CREATE TABLE %s AS SELECT f.mean AS column_mean %s %s FROM %s f WHERE f.n_components > 0',
        outputs.second, CASE WHEN is_scaled THEN ', f.scale AS column_scale' END, groups_sql, fits_sql), fits);
    IF source.features IS NOT NULL THEN
        EXECUTE format('COMMENT ON COLUMN %s.principal_components IS %L', outputs.main, 'madpca: ' ||
            jsonb_build_object('columns', madpca._names(source.features), 'is_array', source.is_array)::text);
    END IF;
END $$;

-- A query of group_key and the expressions, which read the named columns of the table t.
CREATE OR REPLACE FUNCTION madpca._madlib_rows_sql(relation oid, groups text[], names text[], expressions text[])
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns CONSTANT madpca._column[] := madpca._columns(relation);
    source madpca._source;
BEGIN
    source.name := madpca._qualified(relation);
    PERFORM madpca._pick(columns, names || groups, 'it belongs in a model''s table', source.name);
    source.groups := madpca._pick(columns, groups, 'grouping_cols', source.name);
    RETURN format('SELECT %s, %s FROM (SELECT %s FROM %s t) r',
        madpca._group_key_sql(source, 'r'), madpca._commas(madpca._numbered('r.v#', cardinality(expressions))),
        madpca._commas(madpca._key_columns(source) || madpca._aliased(expressions, 'v')), source.name);
END $$;

-- One group's row of _fits, from its components end to end. NaN marks what the tables do not say.
CREATE OR REPLACE FUNCTION madpca._madlib_fit(
    group_key jsonb, mean float8[], scale float8[], entries float8[], eigenvalues float8[], total float8)
RETURNS madpca._fits
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := cardinality(mean);
    k CONSTANT integer := cardinality(eigenvalues);
    components float8[] := array_fill(0::float8, ARRAY[k, width]);
    fit madpca._fits;
BEGIN
    FOR at IN 0 .. k * width - 1 LOOP
        components[at / width + 1][at % width + 1] := madpca._flush(entries[at + 1]);
    END LOOP;
    fit.group_key := group_key;
    fit.n := 'NaN';
    fit.rows_used := 0;
    fit.rows_dropped := 0;
    fit.mean := mean[:];
    fit.mean_residual := array_fill(0::float8, ARRAY[width]);
    fit.n_components := k;
    fit.std_dev := array_fill('NaN'::float8, ARRAY[width]);
    fit.scale := scale[:];
    fit.diagonal := fit.mean_residual;  -- zeros, which make the correlations of the loadings NULL
    fit.total_variance := total;
    fit.eigenvalues := eigenvalues || array_fill('NaN'::float8, ARRAY[width - k]);
    fit.components := components;
    RETURN fit;
END $$;

CREATE OR REPLACE FUNCTION madpca._madlib_is_vector(x float8[], width integer) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(
    array_ndims(x) = 1 AND cardinality(x) = width AND 'Infinity' > ALL (x) AND '-Infinity' < ALL (x), false);

-- Pairs each group's components with its mean, and refuses tables that are not a model.
CREATE OR REPLACE FUNCTION madpca._madlib_fits(name text, caller_path text, components_sql text, means_sql text)
RETURNS madpca._fits[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fits madpca._fits[] := '{}';
    fit madpca._fits;
    g record;
    damage text;
BEGIN
    FOR g IN
        WITH component AS (
            SELECT * FROM madpca._query(caller_path, components_sql)
                AS q(group_key jsonb, row_id integer, vector float8[], std_dev float8, proportion float8)),
        means AS (
            SELECT *, count(*) OVER (PARTITION BY group_key) AS copies
            FROM madpca._query(caller_path, means_sql) AS q(group_key jsonb, mean float8[], scale float8[]))
        SELECT * FROM (
            SELECT group_key, count(*) AS k, count(DISTINCT row_id) AS ids, min(cardinality(vector)) AS width,
                count(DISTINCT cardinality(vector)) = 1
                    AND bool_and(madpca._madlib_is_vector(vector, cardinality(vector))) AS is_sound,
                array_agg(coalesce(madpca._times(std_dev, std_dev), 'NaN') ORDER BY row_id) AS eigenvalues,
                coalesce(madpca._over(sum(madpca._times(std_dev, std_dev)), nullif(sum(proportion), 0)),
                         CASE WHEN max(std_dev) = 0 THEN 0 ELSE 'NaN'::float8 END) AS total
            FROM component GROUP BY group_key) AS c
        LEFT JOIN (SELECT group_key, array_agg(entry ORDER BY row_id, j) AS entries
                   FROM component, unnest(vector) WITH ORDINALITY AS e(entry, j)
                   GROUP BY group_key) AS e USING (group_key)
        LEFT JOIN means USING (group_key) ORDER BY group_key
    LOOP
        damage := CASE
            WHEN g.ids <> g.k THEN 'a row_id is repeated or NULL'
            WHEN NOT g.is_sound THEN 'the components are not finite numbers in arrays of one length'
            WHEN g.k > g.width THEN format('it has %s components of only %s values', g.k, g.width)
            WHEN g.copies IS DISTINCT FROM 1 THEN format('its table of means has %s rows, not 1', coalesce(g.copies, 0))
            WHEN NOT madpca._madlib_is_vector(g.mean, g.width)
                THEN format('column_mean is not %s numbers', g.width)
            WHEN NOT (madpca._madlib_is_vector(g.scale, g.width) AND 0 < ALL (g.scale))
                THEN format('column_scale is not %s positive numbers', g.width) END;
        IF damage IS NOT NULL THEN
            RAISE data_exception USING HINT = 'Train it again.', MESSAGE = format(
                'the model in %s is damaged%s: %s', name, ' in group ' || nullif(g.group_key, '{}')::text, damage);
        END IF;
        fit := madpca._madlib_fit(g.group_key, g.mean, g.scale, g.entries, g.eigenvalues, g.total);
        fit.group_number := cardinality(fits) + 1;
        fits := fits || fit;
    END LOOP;
    IF fits = '{}' THEN
        RAISE data_exception USING MESSAGE = format('%s is empty: it has no components', name);
    END IF;
    RETURN fits;
END $$;

-- As _read_model. The model has no name, and no columns unless the table's comment gives them.
CREATE OR REPLACE FUNCTION madpca._madlib_read(
    pc_table text, caller_path text, OUT model madpca._models, OUT fits madpca._fits[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_columns CONSTANT text[] := '{row_id, principal_components, std_dev, proportion}';
    relation CONSTANT oid := madpca._find_relation(pc_table, caller_path, 'pc_table');
    means_name CONSTANT text := (
        SELECT format('%s.%I', relnamespace::regnamespace, relname || '_mean') FROM pg_class WHERE oid = relation);
    means CONSTANT oid := to_regclass(means_name);
    groups CONSTANT text[] := ARRAY(
        SELECT name FROM unnest(madpca._columns(relation)) WHERE name <> ALL (own_columns));
    components_sql CONSTANT text := madpca._madlib_rows_sql(relation, groups, own_columns, madpca._each(
        't.%I::%s', own_columns, '{integer, "double precision[]", double precision, double precision}'));
    mean_sql CONSTANT text := 't.column_mean::double precision[]';
    is_scaled boolean;
BEGIN
    IF means IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('table %s, with the model''s means, does not exist', means_name),
            HINT = 'A model is two tables: copy, move or rename both.';
    END IF;
    is_scaled := 'column_scale' = ANY (madpca._names(madpca._columns(means)))
        AND 'column_scale' <> ALL (groups);
    model := jsonb_populate_record(model, (
        SELECT substring(col_description(relation, attnum) FROM '^madpca: ([{].*[}])$')::jsonb
        FROM pg_attribute WHERE attrelid = relation AND attname = 'principal_components'));
    model.source := madpca._qualified(relation);
    model.key_types := madpca._key_types(madpca._pick(madpca._columns(relation), groups, 'groups', model.source));
    model.options := madpca._model_options(
        madpca._read_options(jsonb_build_object('group_by', groups, 'scale', is_scaled)));
    fits := madpca._madlib_fits(model.source, caller_path, components_sql, madpca._madlib_rows_sql(
        means, groups, '{column_mean}', ARRAY[mean_sql, CASE WHEN is_scaled THEN 't.column_scale::double precision[]'
            ELSE format('pg_catalog.array_fill(1::double precision, ARRAY[coalesce(pg_catalog.cardinality(%s), 0)])',
                        mean_sql) END]));
END $$;
