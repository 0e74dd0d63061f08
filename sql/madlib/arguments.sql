-- From MADlib's arguments to madpca's sources and outputs.

-- Column names as SQL reads them, with commas between.
CREATE OR REPLACE FUNCTION madpca._madlib_names(list text, argument text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    one_name CONSTANT text := $re$(?:"[^"]+")+|(?:[A-Za-z_]|[^\x01-\x7f])(?:[A-Za-z0-9_$]|[^\x01-\x7f])*$re$;
BEGIN
    PERFORM madpca._check_option(list ~ format($re$^\s*((%1$s)\s*(,\s*(%1$s)\s*)*)?\Z$re$, one_name),
        argument, list, 'column names as in SQL, with commas between');
    RETURN ARRAY(SELECT (parse_ident(hit[1]))[1]::name::text FROM regexp_matches(list, one_name, 'g') AS hit);
END $$;

CREATE OR REPLACE FUNCTION madpca._madlib_column(relation oid, written text, argument text)
RETURNS madpca._column
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names CONSTANT text[] := madpca._madlib_names(written, argument);
BEGIN
    PERFORM madpca._check_option(cardinality(names) = 1, argument, written, 'the name of one column');
    RETURN (madpca._pick(madpca._columns(relation), names, argument, madpca._qualified(relation)))[1];
END $$;

-- The grouping columns must not share a name with the other columns of an output.
CREATE OR REPLACE FUNCTION madpca._madlib_check_free(names text[], taken text[]) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF names && taken THEN
        RAISE duplicate_column USING HINT = 'Rename it in a view.', MESSAGE = format(
            'column %s has the name of an output column',
            madpca._list(ARRAY(SELECT unnest(names) INTERSECT SELECT unnest(taken))));
    END IF;
END $$;

-- The names of the grouping columns, in the relation's order.
CREATE OR REPLACE FUNCTION madpca._madlib_groups(relation oid, names text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns CONSTANT madpca._column[] := madpca._columns(relation);
BEGIN
    PERFORM madpca._pick(columns, names, 'grouping_cols', madpca._qualified(relation));
    RETURN ARRAY(SELECT name FROM unnest(columns) WHERE name = ANY (names));
END $$;

-- Every column but the id and the groups.
CREATE OR REPLACE FUNCTION madpca._madlib_features(relation oid, id text, groups text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    features CONSTANT text[] := ARRAY(
        SELECT name FROM unnest(madpca._columns(relation)) WHERE name <> ALL (groups || id));
BEGIN
    IF features = '{}' THEN
        RAISE undefined_column USING MESSAGE = format(
            '%s has no features: its only columns are the id and the groups', madpca._qualified(relation));
    END IF;
    RETURN features;
END $$;

-- written holds row_id, col_id and val_id.
CREATE OR REPLACE FUNCTION madpca._madlib_cells(
    relation oid, caller_path text, written text[], row_dim integer, col_dim integer, groups text[])
RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names CONSTANT text[] := ARRAY(
        SELECT (madpca._madlib_column(relation, name, argument)).name
        FROM unnest(written, '{row_id, col_id, val_id}'::text[]) AS given(name, argument));
    cells madpca._source := madpca._describe(relation, caller_path,
        madpca._read_options(jsonb_build_object('features', names, 'group_by', groups)));
BEGIN
    PERFORM madpca._check_option(coalesce(row_dim >= 1, false), 'row_dim', row_dim, 'at least 1'),
            madpca._check_option(coalesce(col_dim >= 1, false), 'col_dim', col_dim, 'at least 1');
    cells.width := col_dim;
    RETURN cells;
END $$;

-- Checks that the names are free, before any work is done. With a suffix, the second table is named after the first.
CREATE OR REPLACE FUNCTION madpca._madlib_claim(
    caller_path text, main text, second text, summary text, suffix text DEFAULT NULL)
RETURNS madpca._madlib_outputs
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hint CONSTANT text := 'Drop it, or choose another name.';
    outputs madpca._madlib_outputs;
BEGIN
    outputs.started := clock_timestamp();
    outputs.main := madpca._claim_output(main, caller_path, NULL, false, hint => hint);
    IF suffix IS NOT NULL THEN
        outputs.second := madpca._claim_output(outputs.main, caller_path, NULL, false, suffix, hint);
    ELSIF second <> '' THEN
        outputs.second := madpca._claim_output(second, caller_path, NULL, false, hint => hint);
    END IF;
    IF summary <> '' THEN
        outputs.summary := madpca._claim_output(summary, caller_path, NULL, false, hint => hint);
    END IF;
    IF outputs.main = outputs.second OR outputs.summary IN (outputs.main, outputs.second) THEN
        RAISE duplicate_table USING HINT = 'Give each output its own name.', MESSAGE = format(
            'two outputs are called %s',
            CASE WHEN outputs.main = outputs.second THEN outputs.main ELSE outputs.summary END);
    END IF;
    RETURN outputs;
END $$;

-- The last step of each function. source is what its tables were made from.
CREATE OR REPLACE FUNCTION madpca._madlib_limit_grants(outputs madpca._madlib_outputs, source oid) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM madpca._limit_new_grants(output::regclass, source)
    FROM unnest(ARRAY[outputs.main, outputs.second, outputs.summary]) AS output WHERE output IS NOT NULL;
END $$;

-- The end of a select list: the keys as the source's own columns, each after a comma.
-- MADlib's PCA tables have no limit on a column's length or precision.
CREATE OR REPLACE FUNCTION madpca._madlib_group_columns(
    source madpca._source, keys text[], with_limits boolean DEFAULT false) RETURNS text
LANGUAGE sql STABLE
RETURN array_to_string(madpca._each(', %s::%s AS %I', keys,
    ARRAY(SELECT CASE WHEN with_limits THEN type
                      ELSE regexp_replace(type, $re$^(character varying|numeric|timestamp)\(.*\)$re$, $re$\1$re$) END
          FROM unnest((source).groups)),
    madpca._names((source).groups)), '');

CREATE OR REPLACE FUNCTION madpca._madlib_milliseconds(outputs madpca._madlib_outputs) RETURNS numeric
LANGUAGE sql VOLATILE
RETURN round(extract(epoch FROM clock_timestamp() - (outputs).started) * 1000, 3);
