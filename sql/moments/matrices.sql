-- Moments as the function "moments" shows them.

-- A constant feature has no correlation: its row and column are NULL.
CREATE OR REPLACE FUNCTION madpca._matrices(
    m madpca._moments, ddof integer, bits integer[],
    OUT std_dev float8[], OUT covariance float8[], OUT correlation float8[])
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := cardinality(m.anchor);
    products CONSTANT float8[] := m.products;
    is_constant boolean[];
    entry float8;
BEGIN
    covariance := array_fill(0::float8, ARRAY[width, width]);
    correlation := covariance;
    FOR i IN 1 .. width LOOP
        entry := products[madpca._triangle(i, i)];
        std_dev[i] := sqrt(madpca._over(greatest(entry, 0), m.n - ddof));
        is_constant[i] := std_dev[i] = 0 OR madpca._real_squares(entry, m.n, m.anchor[i], bits, i) = 0;
        FOR j IN 1 .. i LOOP
            entry := madpca._over(products[madpca._triangle(i, j)], m.n - ddof);
            covariance[i][j] := entry;
            covariance[j][i] := entry;
            entry := CASE WHEN is_constant[i] OR is_constant[j] THEN 'NaN' WHEN i = j THEN 1
                          ELSE greatest(-1, least(1, madpca._over(entry, std_dev[i] * std_dev[j]))) END;
            correlation[i][j] := entry;
            correlation[j][i] := entry;
        END LOOP;
    END LOOP;
    correlation := array_replace(correlation, 'NaN', NULL);  -- assigning NULLs one by one would be slow
END $$;
