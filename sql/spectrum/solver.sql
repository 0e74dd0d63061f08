-- The eigensolver for servers without NumPy. A matrix of n rows is one flat array, row after row.
-- Its largest entry is about 1, and anything multiplied is first flushed, or underflow would raise an error.

-- Householder reduction to tridiagonal form. Reflection k is I - 2 v v', with v in row k of reflections.
CREATE OR REPLACE FUNCTION madpca._tridiagonalize(
    a float8[], n integer, OUT diagonal float8[], OUT below float8[], OUT reflections float8[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    zeros CONSTANT float8[] := array_fill(0::float8, ARRAY[n]);
    v float8[] := zeros;
    w float8[];
    norm float8;
    total float8;
    vi float8;
    wi float8;
    row_start integer;
BEGIN
    reflections := array_fill(0::float8, ARRAY[n * n]);
    below := zeros;
    diagonal := zeros;
    FOR k IN 1 .. n - 1 LOOP
        diagonal[k] := a[(k - 1) * n + k];
        total := 0;
        FOR i IN k + 1 .. n LOOP
            v[i] := madpca._flush(a[(i - 1) * n + k]);
            total := total + v[i] * v[i];
        END LOOP;
        below[k] := v[k + 1];
        CONTINUE WHEN k = n - 1 OR total = 0;
        norm := CASE WHEN v[k + 1] < 0 THEN -sqrt(total) ELSE sqrt(total) END;
        below[k] := -norm;
        v[k + 1] := v[k + 1] + norm;
        norm := sqrt(2 * norm * v[k + 1]);

        -- w = A v, from the lower triangle alone
        w := zeros;
        FOR i IN k + 1 .. n LOOP
            vi := madpca._flush(v[i] / norm);
            v[i] := vi;
            reflections[(k - 1) * n + i] := vi;
            row_start := (i - 1) * n;
            total := a[row_start + i] * vi;
            FOR j IN k + 1 .. i - 1 LOOP
                total := total + a[row_start + j] * v[j];
                w[j] := w[j] + a[row_start + j] * vi;
            END LOOP;
            w[i] := total;
        END LOOP;
        total := 0;
        FOR i IN k + 1 .. n LOOP
            total := total + madpca._flush(w[i]) * v[i];
        END LOOP;
        FOR i IN k + 1 .. n LOOP
            vi := v[i];
            wi := madpca._flush(2 * (w[i] - total * vi));
            w[i] := wi;
            row_start := (i - 1) * n;
            FOR j IN k + 1 .. i LOOP
                a[row_start + j] := a[row_start + j] - vi * w[j] - wi * v[j];
            END LOOP;
        END LOOP;
    END LOOP;
    diagonal[n] := a[n * n];
END $$;

-- Implicit QR steps with Wilkinson's shift. The rotations are recorded, each in plane (i, i + 1), so that
-- only the wanted vectors need be computed.
CREATE OR REPLACE FUNCTION madpca._diagonalize(
    d float8[], e float8[], OUT eigenvalues float8[], OUT planes integer[], OUT cosines float8[], OUT sines float8[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    last integer := cardinality(d);
    first integer;
    count integer := 0;
    x float8;
    z float8;
    r float8;
    c float8;
    s float8;
    moved float8;
BEGIN
    planes := '{}';
    WHILE last > 1 LOOP
        first := last;
        WHILE first > 1 AND abs(e[first - 1]) > 1e-16::float8 * (abs(d[first - 1]) + abs(d[first]) + 1e-4::float8) LOOP
            first := first - 1;
        END LOOP;
        IF first = last THEN
            last := last - 1;
            CONTINUE;
        ELSIF count > 60 * cardinality(d) ^ 2 THEN
            RAISE internal_error USING MESSAGE = 'the eigenvalues did not converge';
        END IF;
        x := madpca._flush((d[last - 1] - d[last]) / 2);
        r := sqrt(x * x + e[last - 1] * e[last - 1]);
        x := d[first] - d[last] + e[last - 1] * e[last - 1] / CASE WHEN x < 0 THEN x - r ELSE x + r END;
        z := e[first];
        FOR i IN first .. last - 1 LOOP
            x := madpca._flush(x);
            r := sqrt(x * x + z * z);
            EXIT WHEN r = 0;
            c := madpca._flush(x / r);
            s := madpca._flush(z / r);
            IF i > first THEN
                e[i - 1] := r;
            END IF;
            r := madpca._flush(s * (d[i + 1] - d[i]) + 2 * c * e[i]);
            moved := s * r;
            d[i] := d[i] + moved;
            d[i + 1] := d[i + 1] - moved;
            x := madpca._flush(c * r - e[i]);
            e[i] := x;
            z := CASE WHEN i + 1 < last THEN madpca._flush(s * e[i + 1]) ELSE 0 END;
            e[i + 1] := madpca._flush(c * e[i + 1]);
            count := count + 1;
            planes[count] := i;
            cosines[count] := c;
            sines[count] := s;
        END LOOP;
    END LOOP;
    eigenvalues := d;
END $$;

-- Positions of the numbers, from the largest number down.
CREATE OR REPLACE FUNCTION madpca._descending(numbers float8[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT i FROM unnest(numbers) WITH ORDINALITY AS u(x, i) ORDER BY x DESC, i);
END $$;

-- Fast, with errors near 1e-16 of the largest eigenvalue.
CREATE OR REPLACE FUNCTION madpca._solve_by_qr(
    a float8[], n integer, wanted integer, OUT eigenvalues float8[], OUT vectors float8[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reduced CONSTANT record := madpca._tridiagonalize(a, n);
    solved CONSTANT record := madpca._diagonalize(reduced.diagonal, reduced.below);
    ranking CONSTANT integer[] := madpca._descending(solved.eigenvalues);
    reflections CONSTANT float8[] := reduced.reflections;
    planes CONSTANT integer[] := solved.planes;
    cosines CONSTANT float8[] := solved.cosines;
    sines CONSTANT float8[] := solved.sines;
    z float8[];
    held float8;
    row_start integer;
    i integer;
BEGIN
    vectors := '{}';
    FOR rank IN 1 .. n LOOP
        eigenvalues[rank] := solved.eigenvalues[ranking[rank]];
        CONTINUE WHEN rank > wanted;
        z := array_fill(0::float8, ARRAY[n]);
        z[ranking[rank]] := 1;
        FOR r IN REVERSE cardinality(planes) .. 1 LOOP
            i := planes[r];
            held := z[i];
            z[i] := madpca._flush(cosines[r] * held - sines[r] * z[i + 1]);
            z[i + 1] := madpca._flush(sines[r] * held + cosines[r] * z[i + 1]);
        END LOOP;
        FOR k IN REVERSE n - 2 .. 1 LOOP
            row_start := (k - 1) * n;
            held := 0;
            FOR j IN k + 1 .. n LOOP
                held := held + reflections[row_start + j] * z[j];
            END LOOP;
            held := madpca._flush(2 * held);
            FOR j IN k + 1 .. n LOOP
                z[j] := z[j] - held * reflections[row_start + j];
            END LOOP;
        END LOOP;
        vectors := vectors || z;
    END LOOP;
END $$;

-- Jacobi's method: several times slower, but each eigenvalue is accurate relative to its own size.
CREATE OR REPLACE FUNCTION madpca._solve_by_jacobi(
    a float8[], n integer, OUT eigenvalues float8[], OUT vectors float8[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v float8[] := array_fill(0::float8, ARRAY[n * n]);
    d float8[];
    rotated boolean := true;
    coupling float8;
    t float8;
    c float8;
    s float8;
    x float8;
    y float8;
    row_p integer;
    row_q integer;
BEGIN
    FOR p IN 1 .. n LOOP
        d[p] := a[(p - 1) * n + p];
        v[(p - 1) * n + p] := 1;
    END LOOP;
    FOR sweep IN 1 .. 60 LOOP
        rotated := false;
        FOR p IN 1 .. n - 1 LOOP
            row_p := (p - 1) * n;
            FOR q IN p + 1 .. n LOOP
                coupling := a[row_p + q];
                CONTINUE WHEN abs(coupling) <= 1e-15::float8 * sqrt(abs(d[p])) * sqrt(abs(d[q])) + 1e-88::float8;
                rotated := true;
                row_q := (q - 1) * n;
                x := madpca._flush((d[q] - d[p]) / (2 * coupling));
                t := madpca._flush(CASE WHEN x < 0 THEN -1 ELSE 1 END / (abs(x) + sqrt(x * x + 1)));
                c := 1 / sqrt(t * t + 1);
                s := t * c;
                d[p] := d[p] - t * coupling;
                d[q] := d[q] + t * coupling;
                FOR j IN 1 .. n LOOP
                    x := madpca._flush(c * a[row_p + j] - s * a[row_q + j]);
                    y := madpca._flush(s * a[row_p + j] + c * a[row_q + j]);
                    a[row_p + j] := x;
                    a[row_q + j] := y;
                    a[(j - 1) * n + p] := x;
                    a[(j - 1) * n + q] := y;
                    x := v[row_p + j];
                    v[row_p + j] := madpca._flush(c * x - s * v[row_q + j]);
                    v[row_q + j] := madpca._flush(s * x + c * v[row_q + j]);
                END LOOP;
                a[row_p + q] := 0;
                a[row_q + p] := 0;
            END LOOP;
        END LOOP;
        EXIT WHEN NOT rotated;
    END LOOP;
    IF rotated THEN
        RAISE internal_error USING MESSAGE = 'the eigenvalues did not converge';
    END IF;
    FOREACH row_p IN ARRAY madpca._descending(d) LOOP
        eigenvalues := eigenvalues || d[row_p];
        vectors := vectors || madpca._part(v, (row_p - 1) * n, n);
    END LOOP;
END $$;

-- One problem to one solution; problems.sql has their layout.
CREATE OR REPLACE FUNCTION madpca._solve_one(problem float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT integer := problem[1];
    wanted CONSTANT integer := problem[2];
    is_graded CONSTANT boolean := problem[3] = 1;
    varying integer[] := '{}';
    constants integer[] := '{}';
    unit float8 := 0;
    n integer;
    a float8[];
    eigenvalues float8[];
    vectors float8[];
    count integer;
    solution float8[];
BEGIN
    -- Constant features stay out, so that their loadings are exactly zero.
    FOR j IN 1 .. width LOOP
        unit := greatest(unit, problem[3 + madpca._triangle(j, j)]);
        IF problem[3 + madpca._triangle(j, j)] > 0 THEN
            varying := varying || j;
        ELSE
            constants := constants || j;
        END IF;
    END LOOP;
    n := cardinality(varying);
    unit := madpca._unit_near(sqrt(unit)) ^ 2;
    a := array_fill(0::float8, ARRAY[n * n]);
    FOR i IN 1 .. n LOOP
        FOR j IN 1 .. i LOOP
            a[(i - 1) * n + j] := madpca._flush(
                madpca._over(problem[3 + madpca._triangle(varying[i], varying[j])], unit));
            a[(j - 1) * n + i] := a[(i - 1) * n + j];
        END LOOP;
    END LOOP;
    IF n > 0 THEN
        SELECT * INTO eigenvalues, vectors FROM madpca._solve_by_qr(a, n, wanted);
        IF is_graded AND eigenvalues[least(wanted, n)] < 1e-7 * eigenvalues[1] THEN
            SELECT * INTO eigenvalues, vectors FROM madpca._solve_by_jacobi(a, n);
        END IF;
    END IF;

    count := greatest(wanted, cardinality(vectors) / nullif(n, 0));
    solution := count::float8 || array_fill(0::float8, ARRAY[width * (1 + count)]);
    FOR c IN 1 .. n LOOP
        solution[1 + c] := madpca._times(eigenvalues[c], unit);
        FOR j IN 1 .. CASE WHEN c <= count THEN n ELSE 0 END LOOP
            solution[1 + c * width + varying[j]] := vectors[(c - 1) * n + j];
        END LOOP;
    END LOOP;
    FOR c IN n + 1 .. count LOOP
        solution[1 + c * width + constants[c - n]] := 1;
    END LOOP;
    RETURN solution;
END $$;
