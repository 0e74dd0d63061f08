-- Matrix arithmetic for servers without NumPy. A matrix is one flat array of rows of n entries, with n at most
-- a few hundred: a generated expression takes a tenth of the time per product that a PL/pgSQL loop does.
-- Entries are at most about 1 and are flushed, so that no product underflows.

-- The rows of the matrix in parameter, as columns c1, c2, ...
CREATE OR REPLACE FUNCTION madpca._matrix_rows_sql(parameter text, n integer) RETURNS text
LANGUAGE sql STABLE
RETURN format(
    '(SELECT %s FROM (SELECT %s[i : i + %s] FROM generate_series(1, cardinality(%s), %s) AS i OFFSET 0) AS r(x))',
    madpca._commas(madpca._numbered('x[#] AS c#', n)), parameter, n - 1, parameter, n);

-- The lower triangle of a'a.
CREATE OR REPLACE FUNCTION madpca._column_products(a float8[], n integer, OUT products float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET work_mem = '512MB' AS $$
BEGIN
    EXECUTE format('WITH a AS MATERIALIZED %s SELECT ARRAY(SELECT unnest(sums) FROM (VALUES %s) AS v(sums))',
        madpca._matrix_rows_sql('$1', n), madpca._commas(ARRAY(
            SELECT format('((SELECT ARRAY[%s] FROM a))',
                          madpca._commas(madpca._numbered('sum(c# * c' || i || ')', i)))
            FROM generate_series(1, n) AS i)))
    INTO products USING a;
END $$;

-- a b'
CREATE OR REPLACE FUNCTION madpca._row_products(a float8[], b float8[], n integer, OUT products float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET work_mem = '512MB' AS $$
BEGIN
    EXECUTE format('WITH a AS MATERIALIZED %s, b AS MATERIALIZED %s
                    SELECT ARRAY(SELECT unnest(ARRAY(SELECT madpca._flush(%s) FROM b)) FROM a)',
        madpca._matrix_rows_sql('$1', n), madpca._matrix_rows_sql('$2', n),
        madpca._sum_sql(madpca._numbered('a.c# * b.c#', n)))
    INTO products USING a, b;
END $$;

-- The vector at length 1, or NULL if it is no longer than shortest.
CREATE OR REPLACE FUNCTION madpca._normalized(vector float8[], shortest float8) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry float8;
    norm float8 := 0;
BEGIN
    FOREACH entry IN ARRAY vector LOOP
        norm := norm + entry * entry;
    END LOOP;
    norm := sqrt(norm);
    RETURN CASE WHEN norm > shortest THEN ARRAY(SELECT madpca._flush(unnest(vector) / norm)) END;
END $$;

-- What is left of the vector outside the orthonormal rows of basis. The second round removes the first's rounding.
CREATE OR REPLACE FUNCTION madpca._rejection(vector float8[], basis float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    n CONSTANT integer := cardinality(vector);
    overlap float8;
BEGIN
    FOR round IN 1 .. 2 LOOP
        FOR at IN 0 .. cardinality(basis) - 1 BY n LOOP
            overlap := 0;
            FOR j IN 1 .. n LOOP
                overlap := overlap + vector[j] * basis[at + j];
            END LOOP;
            overlap := madpca._flush(overlap);
            CONTINUE WHEN overlap = 0;
            FOR j IN 1 .. n LOOP
                vector[j] := madpca._flush(vector[j] - overlap * basis[at + j]);
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN vector;
END $$;

-- Adds orthonormal rows until there are wanted. They are zero after their first wanted entries, which leaves
-- enough room, and makes the work independent of the width.
CREATE OR REPLACE FUNCTION madpca._completed(vectors float8[], width integer, wanted integer) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lacking integer := wanted - cardinality(vectors) / width;
    heads float8[] := '{}';
    head float8[];
BEGIN
    FOR at IN 0 .. CASE WHEN lacking > 0 THEN cardinality(vectors) ELSE 0 END - 1 BY width LOOP
        heads := heads || madpca._normalized(madpca._rejection(vectors[at + 1 : at + wanted], heads), 1e-14);
    END LOOP;
    FOR j IN 1 .. wanted LOOP
        EXIT WHEN lacking <= 0;
        head := array_fill(0::float8, ARRAY[wanted]);
        head[j] := 1;
        -- What is left of the axes has squares that sum to at least 1, so enough of them are this long.
        head := madpca._normalized(madpca._rejection(head, heads), sqrt(0.5::float8 / wanted));
        CONTINUE WHEN head IS NULL;
        heads := heads || head;
        vectors := vectors || (head || array_fill(0::float8, ARRAY[width - wanted]));
        lacking := lacking - 1;
    END LOOP;
    RETURN vectors;
END $$;
