-- The arithmetic of the solver "gram", for servers without NumPy. A group's rows are one array, x.

-- The numbers of the rows of x that can be used, and per column the gaps of the others. Weights come last.
CREATE OR REPLACE FUNCTION madpca._usable_rows(
    x float8[], layout madpca._row_layout, OUT usable integer[], OUT gaps float8[])
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := layout.width;
    cells float8[];
    i integer := 0;
BEGIN
    usable := '{}';
    gaps := array_fill(0::float8, ARRAY[width + 1]);
    FOREACH cells SLICE 1 IN ARRAY x LOOP
        i := i + 1;
        IF cells && '{Infinity, -Infinity}' OR cells[width + 1] = 'NaN' OR NOT layout.fills_gaps AND 'NaN' = ANY (cells)
        THEN
            FOR j IN 1 .. cardinality(cells) LOOP
                gaps[j] := gaps[j] + CASE abs(cells[j]) WHEN 'NaN' THEN 1 WHEN 'Infinity' THEN abs(cells[j]) ELSE 0 END;
            END LOOP;
        ELSE
            usable := usable || i;
        END IF;
    END LOOP;
END $$;

-- The summary of the rows of x.
CREATE OR REPLACE FUNCTION madpca._summary_in_sql(x float8[], layout madpca._row_layout) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := layout.width;
    found_rows CONSTANT record := madpca._usable_rows(x, layout);
    usable integer[] := found_rows.usable;
    gaps float8[] := found_rows.gaps;
    n float8 := (SELECT coalesce(sum(coalesce(x[u][width + 1], 1)), 0) FROM unnest(usable) AS u);
    anchors float8[] := array_fill(0::float8, ARRAY[width]);
    shifts float8[] := anchors;
    squares float8[] := anchors;
    seen float8;
    weight float8;
    distance float8;
    step float8;
    i integer;
BEGIN
    FOR j IN 1 .. width LOOP
        seen := 0;
        FOREACH i IN ARRAY usable LOOP  -- Welford's update, relative to the first value
            CONTINUE WHEN x[i][j] = 'NaN';
            IF seen = 0 THEN
                anchors[j] := x[i][j];
            END IF;
            weight := coalesce(x[i][width + 1], 1);
            distance := x[i][j] - anchors[j] - shifts[j];
            IF distance <> 0 THEN
                step := madpca._times(distance, weight / (seen + weight));
                shifts[j] := shifts[j] + step;
                squares[j] := squares[j] + madpca._times(distance * seen, step);
            END IF;
            seen := seen + weight;
        END LOOP;
        IF seen = 0 THEN  -- a feature with no values has no mean to fill its gaps
            gaps[j] := gaps[j] + cardinality(usable);
            n := 0;
        END IF;
    END LOOP;
    usable := CASE WHEN n > 0 THEN usable ELSE '{}' END;
    RETURN ARRAY[n, cardinality(usable), array_length(x, 1) - cardinality(usable)]
        || anchors || shifts || gaps || squares;
EXCEPTION WHEN numeric_value_out_of_range THEN
    RAISE numeric_value_out_of_range USING HINT = 'Values must lie between 1e-150 and 1e150; rescale them in a view.',
        MESSAGE = format('the values are too large to square (%s)', SQLERRM);
END $$;

-- z', a row per feature, divided by unit.
CREATE OR REPLACE FUNCTION madpca._standardized(x float8[], usable integer[], recipe madpca._recipe, unit float8)
RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := cardinality(recipe.mean);
    n CONSTANT integer := cardinality(usable);
    roots CONSTANT float8[] := ARRAY(
        SELECT sqrt(coalesce(x[i][width + 1], 1) / recipe.divisor) FROM unnest(usable) AS i);
    z float8[] := array_fill(0::float8, ARRAY[n * width]);
    center float8;
    residual float8;
    divisor float8;
    entry float8;
BEGIN
    FOR j IN 1 .. width LOOP
        CONTINUE WHEN recipe.diagonal[j] = 0;
        center := recipe.centers::integer * recipe.mean[j];
        residual := recipe.centers::integer * recipe.residual[j];
        divisor := recipe.scale[j] * unit;
        FOR i IN 1 .. n LOOP
            entry := coalesce(nullif(x[usable[i]][j], 'NaN') - center - residual, recipe.mean[j] - center);
            entry := madpca._flush(madpca._over(entry, divisor));
            z[(j - 1) * n + i] := madpca._flush(entry * roots[i]);
        END LOOP;
    END LOOP;
    RETURN z;
END $$;

-- The eigenvalues of z z', and z's rows combined by at least the wanted eigenvectors.
-- Small eigenvalues drown in the rounding of large ones. Turning the rows onto the eigenvectors parts the
-- sizes, so the next round, whose matrix is nearly diagonal, can tell them apart.
CREATE OR REPLACE FUNCTION madpca._turned_rows(
    z float8[], n integer, wanted integer, scaling madpca._scaling, OUT eigenvalues float8[], OUT turned float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rounds CONSTANT integer := (
        SELECT least(8, 2 + floor((log(max(d)) - log(min(d))) / 10)) FROM unnest(scaling.diagonal) AS d WHERE d > 0);
    solution float8[];
    turns float8[];
BEGIN
    FOR round IN 1 .. rounds LOOP
        solution := madpca._solve(
            ARRAY[n, n, (round > 1)::integer]::float8[] || madpca._column_products(z, n));
        eigenvalues := solution[2 : n + 1];
        turns := ARRAY(SELECT madpca._flush(unnest(solution[n + 2 :])));
        EXIT WHEN round = rounds OR NOT EXISTS (
            SELECT FROM unnest(eigenvalues[:wanted]) AS e
            WHERE e < 1e-5 * eigenvalues[1] AND (scaling.is_graded OR e > 1e-14 * eigenvalues[1]));
        z := madpca._row_products(z, turns, n);
    END LOOP;
    turned := madpca._row_products(turns[: wanted * n], z, n);
END $$;

CREATE OR REPLACE FUNCTION madpca._gram_in_sql(
    x float8[], layout madpca._row_layout, recipe madpca._recipe, scaling madpca._scaling) RETURNS float8[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := layout.width;
    wanted CONSTANT integer := recipe.wanted;
    usable CONSTANT integer[] := (madpca._usable_rows(x, layout)).usable;
    n CONSTANT integer := cardinality(usable);
    total CONSTANT float8 := (SELECT sum(d) FROM unnest(scaling.diagonal) AS d);
    unit CONSTANT float8 := madpca._unit_near(sqrt(total));
    eigenvalues float8[] := array_fill(0::float8, ARRAY[width]);
    found_values float8[];
    turned float8[];
    vectors float8[] := '{}';
    vector float8[];
    eigenvalue float8;
    kept integer := 0;
BEGIN
    IF total > 0 THEN
        SELECT * INTO found_values, turned
        FROM madpca._turned_rows(madpca._standardized(x, usable, recipe, unit), n, wanted, scaling);
    END IF;
    FOR c IN 1 .. CASE WHEN total > 0 THEN least(n, width) ELSE 0 END LOOP
        eigenvalue := madpca._times(found_values[c], unit * unit);
        IF c <= wanted THEN  -- a row that is only rounding points nowhere
            vector := madpca._normalized(turned[(c - 1) * width + 1 : c * width], 0);
            CONTINUE WHEN vector IS NULL
                OR found_values[c] < 1e-8 AND madpca._is_rounding(eigenvalue, vector, scaling, total);
            vectors := vectors || vector;
        END IF;
        EXIT WHEN c > wanted AND kept < wanted;
        kept := kept + 1;
        eigenvalues[kept] := eigenvalue;
    END LOOP;
    RETURN wanted::float8 || eigenvalues || madpca._completed(vectors, width, wanted);
END $$;
