-- Arrays of numbers as text: base64 of big-endian IEEE 754 doubles, which takes half the space of JSON numbers.

-- NULL for an array that holds NULL, or nothing.
CREATE OR REPLACE FUNCTION madpca._packed(numbers float8[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT replace(encode(string_agg(float8send(x), ''), 'base64'), chr(10), '')
            FROM (SELECT unnest(numbers)) AS u(x) HAVING count(x) = count(*));
END $$;

-- The inverse of float8send, which SQL lacks. Every step is exact.
CREATE OR REPLACE FUNCTION madpca._float_from_bits(bits bigint) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN bits < 0 THEN -1 ELSE 1 END * CASE (bits >> 52) & 2047
    WHEN 2047 THEN CASE bits << 12 WHEN 0 THEN 'Infinity'::float8 ELSE 'NaN' END
    WHEN 0 THEN (bits & ((1::bigint << 52) - 1))::float8 / 2::float8 ^ 52 * 2::float8 ^ -1022
    ELSE ((bits & ((1::bigint << 52) - 1))::float8 / 2::float8 ^ 52 + 1)
        * 2::float8 ^ (((bits >> 52) & 2047) - 1023)::float8 END;

CREATE OR REPLACE FUNCTION madpca._unpacked(packed text) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    bytes CONSTANT bytea := decode(packed, 'base64');
BEGIN
    RETURN ARRAY(
        SELECT madpca._float_from_bits(bits) FROM (
            SELECT get_byte(b, i)::bigint << 56 | (get_byte(b, i + 1)::bigint << 48)
                | (get_byte(b, i + 2)::bigint << 40) | (get_byte(b, i + 3)::bigint << 32)
                | (get_byte(b, i + 4)::bigint << 24) | (get_byte(b, i + 5) << 16)
                | (get_byte(b, i + 6) << 8) | get_byte(b, i + 7)
            FROM (SELECT bytes, generate_series(0, length(bytes) - 1, 8)) AS cells(b, i) OFFSET 0) AS u(bits));
END $$;
