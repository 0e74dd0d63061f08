-- The significant bits of each feature column's type. NULL where that is not known.
ALTER TABLE @extschema@._models ADD column_bits integer[];

-- Earlier models recorded neither their columns' types nor their accuracy. Where the source is still there,
-- its types tell. Where it is not, a model that may have been multiplied in single precision counts as such.
WITH RECURSIVE types(model, position, type) AS (
    SELECT m.model, c.position, a.atttypid
    FROM @extschema@._models m CROSS JOIN unnest(m.columns) WITH ORDINALITY AS c(name, position)
    JOIN (pg_class r JOIN pg_namespace n ON n.oid = r.relnamespace) ON format('%I.%I', n.nspname, r.relname) = m.source
    JOIN pg_attribute a ON a.attrelid = r.oid AND a.attname = c.name
    UNION ALL
    SELECT model, position, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END
    FROM types JOIN pg_type t ON t.oid = type WHERE t.typtype = 'd' OR t.typcategory = 'A'),
elements AS (
    SELECT model, array_agg(t.typname::text ORDER BY position) AS names, array_agg(CASE
        WHEN t.typname = 'halfvec' THEN 11 WHEN t.typname IN ('float4', 'vector', 'sparsevec') THEN 24
        WHEN t.typname IN ('float8', 'numeric') THEN 53 ELSE 128 END ORDER BY position) AS bits
    FROM types JOIN pg_type t ON t.oid = type WHERE t.typtype <> 'd' AND t.typcategory <> 'A' GROUP BY model),
known AS (
    SELECT m.*, e.names[1] AS element, e.bits
    FROM @extschema@._models m
    LEFT JOIN elements e ON e.model = m.model AND cardinality(e.bits) = cardinality(m.columns)),
candidates AS (SELECT * FROM known WHERE is_array AND solver = 'covariance' AND NOT options ? 'weights'),
single AS (
    SELECT model FROM candidates
    WHERE method = 'blocks' AND coalesce(element, 'vector') IN ('vector', 'halfvec', 'sparsevec')
    UNION
    -- A model made by refit shares the products of the one that it came from.
    SELECT copy.model FROM candidates c JOIN @extschema@._fits f USING (model)
    JOIN @extschema@._fits copy ON copy.mean = f.mean AND copy.products = f.products
    WHERE c.method IN ('numpy', 'client') AND coalesce(c.bits[1], 24) <= 24 AND f.group_key = '{}'
        AND cardinality(f.mean) >= greatest(256, 2 * (c.options -> 'n_components')::integer)
        AND f.eigenvalues[(c.options -> 'n_components')::integer] > f.total_variance / 1e5)
UPDATE @extschema@._models m SET column_bits = known.bits, options = CASE m.solver WHEN 'madlib' THEN m.options ELSE
    jsonb_build_object('tolerance', CASE WHEN m.model IN (TABLE single) THEN 1e-5 ELSE 1e-11 END) || m.options END
FROM known WHERE known.model = m.model;
