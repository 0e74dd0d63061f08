-- Suggesting the name that was meant.

-- How many letters must be added, removed, changed or swapped with a neighbour.
CREATE OR REPLACE FUNCTION madpca._edit_distance(one text, other text) RETURNS integer
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    a CONSTANT text[] := string_to_array(one, NULL);
    b CONSTANT text[] := string_to_array(other, NULL);
    -- distances[i][j] is that between the first i letters of one and the first j of the other.
    distances integer[] := array_fill(0, ARRAY[length(one) + 1, length(other) + 1], '{0, 0}');
BEGIN
    FOR i IN 0 .. length(one) LOOP
        FOR j IN 0 .. length(other) LOOP
            distances[i][j] := CASE WHEN i = 0 OR j = 0 THEN i + j ELSE least(
                distances[i - 1][j] + 1, distances[i][j - 1] + 1, distances[i - 1][j - 1] + (a[i] <> b[j])::integer,
                CASE WHEN a[i] = b[j - 1] AND a[i - 1] = b[j] THEN distances[i - 2][j - 2] + 1 END) END;
        END LOOP;
    END LOOP;
    RETURN distances[length(one)][length(other)];
END $$;

-- The names that are nearest to the written one, if they are near, whatever their case and quotes.
CREATE OR REPLACE FUNCTION madpca._nearest_names(written text, names text[]) RETURNS text[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plain CONSTANT text := lower(btrim(left(written, 200), '" '));
    most_edits CONSTANT integer := least(3, (length(plain) + 1) / 3);
BEGIN
    RETURN ARRAY(
        SELECT name FROM (
            SELECT name, edits, min(edits) OVER () AS fewest
            FROM unnest(names) AS name, lower(name) AS other, LATERAL (SELECT CASE
                -- Letters that only one of them has rule most names out at little cost.
                WHEN abs(length(other) - length(plain)) <= most_edits AND length(translate(other, plain, '')) <= most_edits
                    THEN madpca._edit_distance(plain, other) END OFFSET 0) AS spelling(distance),
                LATERAL (VALUES (CASE WHEN distance <= most_edits THEN distance
                    WHEN length(plain) >= 4 AND strpos(other, plain) > 0 THEN most_edits + 1 END)) AS e(edits)
        ) AS ranked WHERE edits = fewest ORDER BY name LIMIT 3);
END $$;

-- NULL if there is no name to suggest.
CREATE OR REPLACE FUNCTION madpca._did_you_mean(names text[], quote text DEFAULT '"') RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN 'Did you mean ' || quote || nullif(array_to_string(names, quote || ' or ' || quote), '') || quote || '?';
