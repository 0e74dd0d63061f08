-- matrix_densify and matrix_sparsify: between a row for each cell and an array for each row.

-- The columns' names as they were written, from a list such as 'row=i, col=j, val="My value"'.
CREATE OR REPLACE FUNCTION madpca._madlib_matrix_args(
    list text, argument text, defaults jsonb DEFAULT '{"row": "row_num", "col": "col_num", "val": "val"}')
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pair CONSTANT text := $re$(row|col|val|trans|fmt)\s*=\s*((?:"[^"]+")+|[^\s,="]+)$re$;
BEGIN
    PERFORM madpca._check_option(list ~* format($re$^\s*(%s\s*(,\s*|\Z))*\Z$re$, pair),
        argument, list, 'a list such as ''row=i, col=j, val=x''');
    RETURN defaults || (
        SELECT coalesce(jsonb_object_agg(lower(hit[1]), hit[2]), '{}') FROM regexp_matches(list, pair, 'gi') AS hit);
END $$;

CREATE OR REPLACE FUNCTION madpca._madlib_matrix_input(relation oid, args jsonb, key text, is_array boolean)
RETURNS madpca._feature
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c CONSTANT madpca._feature := madpca._as_feature(madpca._madlib_column(relation, args ->> key, key || ' in in_args'));
BEGIN
    IF (c.is_default AND is_array = (c.layout <> 'columns')) IS NOT TRUE THEN
        RAISE datatype_mismatch USING MESSAGE = format('column "%s" (%s in in_args) must hold %s, but is of type %s',
            c.name, key, CASE WHEN is_array THEN 'arrays of numbers' ELSE 'numbers' END, c.type);
    END IF;
    RETURN c;
END $$;

CREATE OR REPLACE FUNCTION madpca._madlib_matrix_outputs(args jsonb, keys text[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT (madpca._madlib_names(args ->> key, key || ' in out_args'))[1] FROM unnest(keys) AS key);

-- The planner knows nothing of the join's size, and a nested loop would be quadratic.
CREATE OR REPLACE FUNCTION madpca._madlib_densify(
    matrix_in text, in_args text, matrix_out text, out_args text, caller_path text) RETURNS text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET enable_nestloop = off AS $$
DECLARE
    relation CONSTANT oid := madpca._find_relation(matrix_in, caller_path, 'matrix_in');
    given CONSTANT jsonb := madpca._madlib_matrix_args(in_args, 'in_args');
    wanted CONSTANT jsonb := madpca._madlib_matrix_args(out_args, 'out_args', given);
    r CONSTANT madpca._feature := madpca._madlib_matrix_input(relation, given, 'row', false);
    c CONSTANT madpca._feature := madpca._madlib_matrix_input(relation, given, 'col', false);
    v CONSTANT madpca._feature := madpca._madlib_matrix_input(relation, given, 'val', false);
    names CONSTANT text[] := madpca._madlib_matrix_outputs(wanted, '{row, val}');
    outputs CONSTANT madpca._madlib_outputs := madpca._madlib_claim(caller_path, matrix_out, NULL, NULL);
    size record;
    cells madpca._source;
BEGIN
    -- An index that is out of range is refused by name when the cells are read.
    SELECT n, least(greatest(last_row, 1), 2147483647)::integer AS height,
        least(greatest(last_column, 1), 2147483647)::integer AS width
    INTO size FROM madpca._query(caller_path, format(
        'SELECT pg_catalog.count(*), pg_catalog.max(%s), pg_catalog.max(%s) FROM %s t WHERE t.%I IS NOT NULL',
        r.value_sql, c.value_sql, madpca._qualified(relation), v.name))
        AS q(n bigint, last_row float8, last_column float8);
    IF size.n = 0 THEN
        RAISE data_exception USING MESSAGE = format('%s is empty: it has no values', madpca._qualified(relation));
    END IF;
    cells := madpca._madlib_cells(relation, caller_path,
        ARRAY[given ->> 'row', given ->> 'col', given ->> 'val'], size.height, size.width, '{}');
    PERFORM madpca._execute(caller_path, format('CREATE TABLE %s AS SELECT t.r::%s AS %I, t.x AS %I FROM %s t',
        outputs.main, madpca._type_name(r.base_type), names[1], names[2],
        (madpca._streamed_rows(cells, size.height)).from_sql));
    PERFORM madpca._madlib_limit_grants(outputs, relation);
    RETURN matrix_out;
END $$;

-- The size of a dense matrix. Its rows must be numbered from 1, and be full and of one length.
CREATE OR REPLACE FUNCTION madpca._madlib_dense_size(
    name text, caller_path text, r madpca._feature, v madpca._feature, OUT height bigint, OUT width integer)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault text;
BEGIN
    SELECT count(*), max(q.length), (array_agg(q.fault ORDER BY q.place) FILTER (WHERE q.fault IS NOT NULL))[1]
    INTO height, width, fault FROM (
        SELECT length, row_number() OVER in_order AS place, CASE
            WHEN id IS DISTINCT FROM row_number() OVER in_order THEN format(
                'column "%s" must number the rows from 1 with no gap or repeat, but has %s in the place of %s',
                r.name, coalesce(id::text, 'NULL'), row_number() OVER in_order)
            WHEN dimensions IS DISTINCT FROM 1 THEN format('row %s is not a list of numbers', id)
            WHEN length <> first_value(length) OVER in_order THEN format(
                'row %s has %s, but row 1 has %s', id, madpca._counted(length, 'value'),
                first_value(length) OVER in_order)
            WHEN has_null THEN format('row %s holds a NULL, which a sparse matrix would turn into a zero', id)
            END AS fault
        FROM madpca._query(caller_path, format(
            'SELECT id, pg_catalog.array_ndims(x), pg_catalog.cardinality(x), pg_catalog.num_nulls(VARIADIC x) > 0
             FROM %s r', madpca._fenced(ARRAY[r.value_sql || ' AS id', v.value_sql || ' AS x'], name || ' t')))
            AS given(id float8, dimensions integer, length integer, has_null boolean)
        WINDOW in_order AS (ORDER BY id)) AS q;
    IF height = 0 OR fault IS NOT NULL THEN
        RAISE data_exception USING
            MESSAGE = format('%s is not a dense matrix: %s', name, coalesce(fault, 'it is empty'));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION madpca._madlib_sparsify(
    matrix_in text, in_args text, matrix_out text, out_args text, caller_path text) RETURNS text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation CONSTANT oid := madpca._find_relation(matrix_in, caller_path, 'matrix_in');
    given CONSTANT jsonb := madpca._madlib_matrix_args(in_args, 'in_args');
    wanted CONSTANT jsonb := madpca._madlib_matrix_args(out_args, 'out_args', given);
    r CONSTANT madpca._feature := madpca._madlib_matrix_input(relation, given, 'row', false);
    v CONSTANT madpca._feature := madpca._madlib_matrix_input(relation, given, 'val', true);
    names CONSTANT text[] := madpca._madlib_matrix_outputs(wanted, '{row, col, val}');
    outputs CONSTANT madpca._madlib_outputs := madpca._madlib_claim(caller_path, matrix_out, NULL, NULL);
    size CONSTANT record := madpca._madlib_dense_size(madpca._qualified(relation), caller_path, r, v);
BEGIN
    -- A zero in the last corner keeps the matrix's size, where no other cell shows it.
    PERFORM madpca._execute(caller_path, 'CREATE TABLE ' || outputs.main || format($sql$ AS
        WITH cell AS (
            SELECT t.%1$I AS r, e.c::integer, e.v FROM %2$s t, pg_catalog.unnest(%3$s) WITH ORDINALITY AS e(v, c)
            WHERE e.v <> '0')
        SELECT r AS %4$I, c AS %5$I, v AS %6$I FROM cell
        UNION ALL
        SELECT %7$L, %8$L, '0' WHERE NOT EXISTS (SELECT FROM cell WHERE r = %7$L)
            OR NOT EXISTS (SELECT FROM cell WHERE c = %8$L)$sql$,
        r.name, madpca._qualified(relation),
        CASE v.layout WHEN 'array' THEN format('t.%I', v.name) ELSE v.value_sql END,
        names[1], names[2], names[3], size.height, size.width));
    PERFORM madpca._madlib_limit_grants(outputs, relation);
    RETURN matrix_out;
END $$;

CREATE OR REPLACE FUNCTION madpca.matrix_densify(
    matrix_in text, in_args text, matrix_out text, out_args text DEFAULT NULL, OUT output_table text)
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    output_table := madpca._madlib_densify(matrix_in, in_args, matrix_out, out_args, madpca._caller_path());
END $$;
COMMENT ON FUNCTION madpca.matrix_densify(text, text, text, text) IS
    'Writes a matrix given as (row, column, value) with one array for each row. Absent cells are zeros.';

CREATE OR REPLACE FUNCTION madpca.matrix_sparsify(
    matrix_in text, in_args text, matrix_out text, out_args text DEFAULT NULL, OUT output_table text)
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    output_table := madpca._madlib_sparsify(matrix_in, in_args, matrix_out, out_args, madpca._caller_path());
END $$;
COMMENT ON FUNCTION madpca.matrix_sparsify(text, text, text, text) IS
    'Writes the non-zeros of a matrix given with one array for each row, as (row, column, value).';
