-- PostgreSQL raises an error where a float underflows. These round to zero instead.

CREATE OR REPLACE FUNCTION madpca._times(a float8, b float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN abs(a) > 1e-150::float8 AND abs(b) > 1e-150::float8 THEN a * b
            WHEN a = 0 OR b = 0 THEN 0
            WHEN ln(abs(a)) + ln(abs(b)) < -740 THEN 0
            ELSE a * b END;

CREATE OR REPLACE FUNCTION madpca._over(a float8, b float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN abs(a) > 1e-10::float8 THEN a / b
            WHEN a = 0 THEN 0
            WHEN ln(abs(a)) - ln(abs(b)) < -740 THEN 0
            ELSE a / b END;

-- Zero below 1e-90, so that a product of three entries of unit vectors is safe.
CREATE OR REPLACE FUNCTION madpca._flush(a float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN a + 1e-74::float8 - 1e-74::float8;

-- The position of entry (i, j), i >= j, in a lower triangle stored row by row.
CREATE OR REPLACE FUNCTION madpca._triangle(i integer, j integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN i * (i - 1) / 2 + j;

-- numbers[after + 1 : after + count]. In PL/pgSQL that slice would first copy the whole array.
CREATE OR REPLACE FUNCTION madpca._part(numbers float8[], after integer, count integer) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part float8[] := '{}';
BEGIN
    IF cardinality(numbers) < 100 * count THEN  -- copying is that much faster than a loop
        RETURN numbers[after + 1 : after + count];
    END IF;
    FOR i IN 1 .. count LOOP
        part[i] := numbers[after + i];
    END LOOP;
    RETURN part;
END $$;

-- What a + b loses to rounding (Knuth's two-sum).
CREATE OR REPLACE FUNCTION madpca._rounding_of_sum(a float8, b float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (a - ((a + b) - ((a + b) - a))) + (b - ((a + b) - a));

-- Rounds to single precision. A plain cast would raise an error where that gives zero.
CREATE OR REPLACE FUNCTION madpca._single(x float8) RETURNS real
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (x + 1e-27::float8 - 1e-27::float8)::real;
