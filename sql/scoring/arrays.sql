-- Arithmetic on one row. Views call these, so none may name another in PL/pgSQL: whoever queries a view may lack
-- USAGE on the schema. Views seldom need most of them, and a higher COST would have their queries compiled by JIT.

CREATE OR REPLACE FUNCTION madpca._roots(numbers float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR i IN 1 .. cardinality(numbers) LOOP
        numbers[i] := sqrt(numbers[i]);
    END LOOP;
    RETURN numbers;
END $$;

CREATE OR REPLACE FUNCTION madpca._flattened(matrix float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE COST 1
RETURN ARRAY(SELECT unnest(matrix));

-- With rows of zeros, up to k rows.
CREATE OR REPLACE FUNCTION madpca._padded(matrix float8[], k integer) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF array_length(matrix, 1) >= k THEN
        RETURN matrix;
    END IF;
    RETURN matrix || array_fill(0::float8, ARRAY[k - array_length(matrix, 1), array_length(matrix, 2)]);
END $$;

-- The row less its center, over its scale. A missing value deviates by gap. Those arrays may be NULL, for zeros.
CREATE OR REPLACE FUNCTION madpca._deviations(
    x float8[], center float8[], residual float8[], gap float8[], scale float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    z float8[];
BEGIN
    FOR j IN 1 .. cardinality(scale) LOOP
        z[j] := coalesce(nullif(x[j], 'NaN') - coalesce(center[j], 0) - coalesce(residual[j], 0), gap[j], 0) / scale[j]
            + 1e-146::float8 - 1e-146::float8;
    END LOOP;
    RETURN z;
END $$;

CREATE OR REPLACE FUNCTION madpca._row_scores(components float8[], z float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scores float8[];
    total float8;
BEGIN
    FOR c IN 1 .. array_length(components, 1) LOOP
        total := 0;
        FOR j IN 1 .. cardinality(z) LOOP
            total := total + z[j] * components[c][j];
        END LOOP;
        scores[c] := total;
    END LOOP;
    RETURN scores;
END $$;

-- What the components leave of the deviations z.
CREATE OR REPLACE FUNCTION madpca._row_residuals(components float8[], z float8[], scores float8[])
RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    score float8;
BEGIN
    FOR c IN 1 .. cardinality(scores) LOOP
        score := scores[c] + 1e-146::float8 - 1e-146::float8;
        FOR j IN 1 .. cardinality(z) LOOP
            z[j] := z[j] - score * components[c][j];
        END LOOP;
    END LOOP;
    RETURN z;
END $$;

-- Zero where the divisor is. With NULL for the divisors, the numbers are unchanged.
CREATE OR REPLACE FUNCTION madpca._each_over(numbers float8[], divisors float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR i IN 1 .. CASE WHEN numbers IS NULL OR divisors IS NULL THEN 0 ELSE cardinality(numbers) END LOOP
        numbers[i] := coalesce(numbers[i] / nullif(divisors[i], 0), 0);
    END LOOP;
    RETURN numbers;
END $$;

CREATE OR REPLACE FUNCTION madpca._sum_of_squares(numbers float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    number float8;
    total float8 := 0;
BEGIN
    FOREACH number IN ARRAY numbers LOOP
        CONTINUE WHEN abs(number) < 1e-160::float8;  -- its square would underflow
        total := total + number * number;
    END LOOP;
    RETURN total;
END $$;

CREATE OR REPLACE FUNCTION madpca._refuse_infinite_row(x float8[], columns text[], is_array boolean)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE COST 1
RETURN (SELECT madpca._refuse_infinity((madpca._feature_names(columns, is_array, cardinality(x)))[
    least(array_position(x, 'Infinity'), array_position(x, '-Infinity'))]));
