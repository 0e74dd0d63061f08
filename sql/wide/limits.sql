-- Control limits need the eigenvalues that a model leaves out, and the solver "randomized" does not find them.

-- The spectrum with its NaNs replaced by the worst case: the variance that is left, in as few eigenvalues as
-- can hold it when none exceeds the last known one. The mean reconstruction error is then right, and its
-- spread and skew are as large as they can be, so the limit errs towards fewer outliers.
CREATE OR REPLACE FUNCTION @extschema@._bounded_spectrum(eigenvalues float8[], total float8) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first_unknown CONSTANT integer := array_position(eigenvalues, 'NaN');
    remaining float8;
BEGIN
    IF first_unknown IS NULL THEN
        RETURN eigenvalues;
    END IF;
    remaining := greatest(total - (SELECT sum(e) FROM unnest(eigenvalues[:first_unknown - 1]) AS e), 0);
    FOR i IN first_unknown .. cardinality(eigenvalues) LOOP
        eigenvalues[i] := least(eigenvalues[first_unknown - 1], remaining);
        remaining := remaining - eigenvalues[i];
    END LOOP;
    RETURN eigenvalues;
END $$;
