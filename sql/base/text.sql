-- Pieces of generated SQL and of messages.

-- The template once for each of 1 .. n, with the number for every #.
CREATE OR REPLACE FUNCTION madpca._numbered(template text, n integer) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT replace(template, '#', i::text) FROM generate_series(1, n) AS i);
END $$;

-- format(template, first[i], second[i], third[i]) for each i.
CREATE OR REPLACE FUNCTION madpca._each(
    template text, first text[], second text[] DEFAULT NULL, third text[] DEFAULT NULL) RETURNS text[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT format(template, a, b, c) FROM unnest(first, second, third) AS item(a, b, c));
END $$;

-- With the prefix x, a select list that calls the expressions x1, x2, ...
CREATE OR REPLACE FUNCTION madpca._aliased(expressions text[], prefix text) RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN madpca._each('%s AS %s', expressions, madpca._numbered(prefix || '#', cardinality(expressions)));

-- Leaves out NULLs, so a list can have optional items.
CREATE OR REPLACE FUNCTION madpca._commas(items text[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN array_to_string(items, ', ');

-- Added in runs, because one chain of thousands of terms is too deep for the parser's stack.
CREATE OR REPLACE FUNCTION madpca._sum_sql(terms text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(terms) <= 64 THEN
        RETURN '(' || array_to_string(terms, ' + ') || ')';
    END IF;
    RETURN madpca._sum_sql(ARRAY(
        SELECT '(' || string_agg(term, ' + ' ORDER BY i) || ')'
        FROM unnest(terms) WITH ORDINALITY AS t(term, i) GROUP BY (i - 1) / 64 ORDER BY (i - 1) / 64));
END $$;

CREATE OR REPLACE FUNCTION madpca._floats_sql(numbers float8[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN ARRAY(SELECT coalesce('''' || x::text || '''', 'NULL') || '::double precision' FROM unnest(numbers) AS x);
END $$;

-- Qualified even when built in, because a temporary table of the same name would hide it.
CREATE OR REPLACE FUNCTION madpca._type_name(type oid) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT typnamespace::regnamespace::text || '.' || quote_ident(typname::text) FROM pg_type WHERE oid = type);

CREATE OR REPLACE FUNCTION madpca._literal(value anyelement) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN format('%L::%s', value, madpca._type_name(pg_typeof(value)));
END $$;

-- Rounds to a multiple of 2^-537, the smallest number whose square does not underflow.
CREATE OR REPLACE FUNCTION madpca._flush_sql(expression text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(' || expression || ' + ''3.003e-146''::double precision - ''3.003e-146''::double precision)';

-- A subquery whose columns are computed once. With an unquoted 0 the plan could not be parallel.
-- Citus gathers the rows of a subquery with OFFSET, but leaves one with the fence sort on the worker.
CREATE OR REPLACE FUNCTION madpca._fenced(columns text[], from_sql text, fence text DEFAULT 'offset') RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN '(SELECT ' || array_to_string(columns, ', ') || ' FROM ' || from_sql
    || CASE fence WHEN 'offset' THEN ' OFFSET ''0'')' WHEN 'sort' THEN ' ORDER BY NULL::integer)' END;

-- "a", "b" and 3 more
CREATE OR REPLACE FUNCTION madpca._list(names text[], quote text DEFAULT '"') RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN quote || array_to_string(names[:20], quote || ', ' || quote) || quote
    || CASE WHEN cardinality(names) > 20 THEN ' and ' || cardinality(names) - 20 || ' more' ELSE '' END;

-- 1 row, 2 rows
CREATE OR REPLACE FUNCTION madpca._counted(n bigint, noun text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN n || ' ' || noun || CASE WHEN n = 1 THEN '' ELSE 's' END;
