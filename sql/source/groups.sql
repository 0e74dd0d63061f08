-- In generated SQL the group columns are called k1, k2, ...; outside it a group is a jsonb object.

CREATE OR REPLACE FUNCTION madpca._keys(source madpca._source, alias text DEFAULT NULL) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN madpca._numbered(concat(alias || '.', 'k#'), cardinality(source.groups));
END $$;

CREATE OR REPLACE FUNCTION madpca._group_by_sql(source madpca._source, alias text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(' GROUP BY ' || nullif(madpca._commas(madpca._keys(source, alias)), ''), '');
END $$;

CREATE OR REPLACE FUNCTION madpca._order_by_sql(source madpca._source, alias text DEFAULT NULL) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce(' ORDER BY ' || nullif(madpca._commas(madpca._keys(source, alias)), ''), '');

-- The select list that makes k1, k2, ... of the source t.
CREATE OR REPLACE FUNCTION madpca._key_columns(source madpca._source) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN madpca._aliased(ARRAY(SELECT key_sql FROM unnest(source.groups)), 'k');
END $$;

-- A key must not depend on the session that wrote it.
CREATE OR REPLACE FUNCTION madpca._stable_json(value anyelement) RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3
SET TimeZone = 'UTC' SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET bytea_output = 'hex' AS $$
BEGIN
    RETURN CASE WHEN pg_typeof(value) = 'bpchar'::regtype THEN to_jsonb(value::text) ELSE to_jsonb(value) END;
END $$;

CREATE OR REPLACE FUNCTION madpca._group_key_sql(source madpca._source, alias text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    alike_in_every_session CONSTANT text[] := madpca._each('pg_catalog.%s', '{int2, int4, int8, bool, date, text, uuid}');
BEGIN
    RETURN format('pg_catalog.jsonb_build_object(%s)', (
        SELECT string_agg(format(
            CASE WHEN key_type = ANY (alike_in_every_session)
                 THEN '%L, %s.k%s' ELSE '%L, madpca._stable_json(%s.k%s)' END, name, alias, ordinality), ', ')
        FROM unnest(source.groups) WITH ORDINALITY));
END $$;

-- The rows of from_sql, which has a group_key, with that key also as typed columns k1, k2, ...
CREATE OR REPLACE FUNCTION madpca._with_keys_sql(source madpca._source, from_sql text, fence text DEFAULT 'offset')
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF source.groups = '{}' THEN
        RETURN format('(SELECT keyed.* FROM %s keyed)', from_sql);
    END IF;
    RETURN madpca._fenced(
        'keyed.*'::text || madpca._aliased(madpca._each('typed.%I', madpca._names(source.groups)), 'k'),
        format('%s keyed, pg_catalog.jsonb_to_record(keyed.group_key) AS typed(%s)', from_sql,
               (SELECT string_agg(format('%I %s', name, key_type), ', ') FROM unnest(source.groups))), fence);
END $$;

-- Equality as GROUP BY sees it: by the type's own rules, and with NULL equal to NULL.
-- Unlike IS NOT DISTINCT FROM, comparing arrays allows a hash join.
CREATE OR REPLACE FUNCTION madpca._same_group_sql(source madpca._source, one text, other text)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN array_to_string('true'::text || madpca._each(
        'ARRAY[%1$s] OPERATOR(pg_catalog.=) ARRAY[%2$s] AND (%1$s IS NULL) = (%2$s IS NULL)',
        madpca._keys(source, one), madpca._keys(source, other)), ' AND ');
END $$;

-- The planner calls this once. Reading the array as one literal would take kilobytes of memory for each group.
CREATE OR REPLACE FUNCTION madpca._read_group_values(written text[]) RETURNS madpca._group_values[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(written)::madpca._group_values);
END $$;

-- How generated SQL reads per-group numbers: as constants if one set serves every row, else by a join.
CREATE OR REPLACE FUNCTION madpca._lookup_sql(
    source madpca._source, numbers madpca._group_values[], rows_alias text,
    OUT is_shared boolean, OUT join_sql text, OUT centers text[], OUT units text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    is_shared := numbers[1].group_key IS NOT DISTINCT FROM '{}';  -- a key that names no column matches every row
    IF is_shared THEN
        join_sql := '';
        centers := madpca._floats_sql(numbers[1].center);
        units := madpca._floats_sql(numbers[1].unit);
    ELSE
        join_sql := format(' JOIN %s g ON %s',
            madpca._with_keys_sql(source, format('pg_catalog.unnest(madpca._read_group_values(%L))',
                ARRAY(SELECT unnest(numbers)::text))),
            madpca._same_group_sql(source, rows_alias, 'g'));
        centers := madpca._numbered('g.center[#]', source.width);
        units := madpca._numbered('g.unit[#]', source.width);
    END IF;
END $$;

-- What a model records of its group columns.
CREATE OR REPLACE FUNCTION madpca._key_types(groups madpca._column[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(name, jsonb_build_object(
        'type', madpca._type_name(base_type), 'collation', collation_id::regcollation::text)) FROM unnest(groups));
END $$;
