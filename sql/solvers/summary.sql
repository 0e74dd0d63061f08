-- The wide solvers need no products of pairs. They pass two flat arrays between SQL and the arithmetic:
--   a summary is what _moments_from_vector reads, with each feature's sum of squares for the products;
--   a recipe is  vectors wanted, divisor, whether to centre, then the means, their residuals, the scales,
--   the diagonal of the matrix to decompose, and last whether that is graded.

CREATE OR REPLACE FUNCTION madpca._summary_moments(source madpca._source, key jsonb, summary float8[])
RETURNS madpca._moments
LANGUAGE sql STABLE
RETURN madpca._settled(madpca._moments_from_vector(key, summary, (source).width, is_diagonal => true), source);

-- NULL for a group that cannot be fitted.
CREATE OR REPLACE FUNCTION madpca._recipe(m madpca._moments, options madpca._options) RETURNS float8[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scaling madpca._scaling;
BEGIN
    IF madpca._why_unfit(m, options) IS NOT NULL THEN
        RETURN NULL;
    END IF;
    scaling := madpca._scaling_of(m, options);
    RETURN ARRAY[coalesce(options.n_components, madpca._most_components(m)), m.n - options.ddof,
                 options.center::integer] || m.anchor || m.shift || scaling.scale || scaling.diagonal
        || scaling.is_graded::integer::float8;
END $$;

CREATE OR REPLACE FUNCTION madpca._wide_job(
    name text, plan madpca._plan, moments madpca._moments[], replace boolean) RETURNS madpca._job
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM madpca._account_for_gaps(plan, moments);
    RETURN madpca._fit_job(name, plan, moments, replace, (plan).options.solver);
END $$;

-- The numbers of the rows of x that can be used, and per column the gaps of the others. Weights come last.
CREATE OR REPLACE FUNCTION madpca._usable_rows(
    x float8[], layout integer[], OUT usable integer[], OUT gaps float8[])
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := layout[1];
    cells float8[];
    i integer := 0;
BEGIN
    usable := '{}';
    gaps := array_fill(0::float8, ARRAY[width + 1]);
    FOREACH cells SLICE 1 IN ARRAY x LOOP
        i := i + 1;
        IF cells && '{Infinity, -Infinity}' OR cells[width + 1] = 'NaN' OR layout[4] = 0 AND 'NaN' = ANY (cells) THEN
            FOR j IN 1 .. cardinality(cells) LOOP
                gaps[j] := gaps[j] + CASE abs(cells[j]) WHEN 'NaN' THEN 1 WHEN 'Infinity' THEN abs(cells[j]) ELSE 0 END;
            END LOOP;
        ELSE
            usable := usable || i;
        END IF;
    END LOOP;
END $$;

-- The summary of the rows of x, for servers without NumPy.
CREATE OR REPLACE FUNCTION madpca._summary_in_sql(x float8[], layout integer[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := layout[1];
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
