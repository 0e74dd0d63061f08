-- How accurate moments are. That depends on the arithmetic, and on how finely the columns hold their values.

-- A covariance is within this share of the product of its two standard deviations.
CREATE OR REPLACE FUNCTION madpca._product_tolerance(in_single boolean) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN in_single THEN 1e-5::float8 ELSE 1e-11::float8 END;

CREATE OR REPLACE FUNCTION madpca._allows_single(options madpca._options) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (options).single_precision IS NOT FALSE
    AND coalesce((options).tolerance >= madpca._product_tolerance(true), true);

CREATE OR REPLACE FUNCTION madpca._column_bits(source madpca._source) RETURNS integer[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT bits FROM unnest((source).features));

-- The distance between neighbouring values of feature j, where it has this size. An array has one entry in bits.
CREATE OR REPLACE FUNCTION madpca._spacing(size float8, bits integer[], j integer) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 2::float8 ^ (floor(ln(greatest(size, 1e-200::float8)) / ln(2::float8))
    + (1 - coalesce(bits[j], bits[1], 53))::float8);

-- A feature's sum of squares, or 0 if it varies only in its last two bits, as 0.3 and 0.1 + 0.2 do.
-- Stored moments keep those bits, so that update can judge all the rows together.
CREATE OR REPLACE FUNCTION madpca._real_squares(squares float8, n float8, mean float8, bits integer[], j integer)
RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN squares <= 0 THEN 0
            WHEN sqrt(squares) / sqrt(n) > 2.001::float8 * madpca._spacing(abs(mean), bits, j) THEN squares
            ELSE 0 END;
