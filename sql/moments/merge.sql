-- Chunks, workers, partitions and updates all come together through this one merge.

CREATE OR REPLACE FUNCTION madpca._merge_two(a madpca._moments, b madpca._moments)
RETURNS madpca._moments
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    merged madpca._moments := CASE WHEN a.n > 0 THEN a ELSE b END;
    shift float8[];
    products float8[];
    added float8[];
    distance float8[];
    weighted float8;
    at integer := 0;
BEGIN
    merged.n := a.n + b.n;
    merged.rows_used := a.rows_used + b.rows_used;
    merged.rows_dropped := a.rows_dropped + b.rows_dropped;
    merged.gaps := coalesce(a.gaps, b.gaps);
    IF a.gaps IS NOT NULL AND b.gaps IS NOT NULL THEN
        merged.gaps := ARRAY(SELECT coalesce(x, 0) + coalesce(y, 0) FROM unnest(a.gaps, b.gaps) AS g(x, y));
    END IF;
    -- Groups may spell one key in several ways, as citext does; always keep the same one.
    merged.group_key := least(a.group_key, b.group_key);
    IF a.n = 0 OR b.n = 0 THEN
        RETURN merged;
    END IF;
    IF cardinality(a.anchor) <> cardinality(b.anchor) THEN
        RAISE array_subscript_error USING HINT = 'Within a group, every array must have the same length.',
            MESSAGE = format('group %s is ragged: it has arrays of length %s and of length %s',
                             a.group_key, cardinality(a.anchor), cardinality(b.anchor));
    END IF;

    -- Chan's formula. The anchors are subtracted first, which is exact when they are close.
    shift := a.shift;
    products := a.products;
    added := b.products;
    FOR i IN 1 .. cardinality(shift) LOOP
        distance[i] := (b.anchor[i] - a.anchor[i]) + (b.shift[i] - shift[i]);
        shift[i] := shift[i] + madpca._times(distance[i], b.n / merged.n);
        weighted := madpca._times(distance[i], a.n * (b.n / merged.n));
        FOR j IN 1 .. i LOOP
            at := at + 1;
            products[at] := products[at] + added[at] + madpca._times(weighted, distance[j]);
        END LOOP;
    END LOOP;
    merged.shift := shift;
    merged.products := products;
    RETURN merged;
END $$;

CREATE OR REPLACE AGGREGATE madpca._merge(madpca._moments) (
    SFUNC = madpca._merge_two, STYPE = madpca._moments, PARALLEL = SAFE
);

-- One value per group, in the order of the keys.
CREATE OR REPLACE FUNCTION madpca._merge_groups(source madpca._source, INOUT parts madpca._moments[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET work_mem = '4MB' AS $$
BEGIN
    IF source.groups <> '{}' OR cardinality(parts) IS DISTINCT FROM 1 THEN
        EXECUTE format('SELECT ARRAY(SELECT madpca._merge(m) FROM %s p %s HAVING count(*) > 0 %s)',
            madpca._with_keys_sql(source, '(SELECT m, m.group_key FROM unnest($1) AS m)'),
            madpca._group_by_sql(source), madpca._order_by_sql(source))
        INTO parts USING parts;
    END IF;
END $$;
