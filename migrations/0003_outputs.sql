-- Each is NULL in a model that was stored without it.
ALTER TABLE @extschema@._models
    ADD column_types    text[],        -- of the feature columns, as they were declared
    ADD key_types       jsonb,         -- the type and collation of each group column, by its name
    ADD digest          text,          -- of the numbers that scores depend on
    ADD last_filled_at  timestamptz;   -- readers may set it too, so that an older snapshot cannot replace the model

-- Version 0.1.0 did not mark its outputs. These are the tables that looked like one at the upgrade.
CREATE TABLE @extschema@._unmarked_outputs (
    table_oid   oid PRIMARY KEY,
    models_oid  oid NOT NULL,     -- of _models at that time. Once it differs, table_oid is out of date too.
    name        text NOT NULL,
    made_by     text NOT NULL     -- apply or inverse
);

WITH tables AS (
    SELECT c.oid, (pg_identify_object(c.tableoid, c.oid, 0)).identity AS name,
        array_agg(a.attname::text COLLATE "default" ORDER BY a.attnum) AS columns,
        array_agg(a.attname::text COLLATE "default") FILTER (WHERE t.typname IN ('float8', '_float8')) AS doubles,
        bool_or(a.attname = 'pc1' AND t.typname = 'float8'
            OR a.attname = 'scores' AND t.typname IN ('_float8', 'vector') AND NOT EXISTS (
                SELECT FROM pg_constraint WHERE conrelid = c.oid AND conname ~ '^madpca_' AND conkey = ARRAY[a.attnum])
        ) AS has_scores
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type t ON t.oid = a.atttypid
    WHERE c.relkind = 'r' AND c.relpersistence <> 't' AND NOT c.relispartition AND a.attnum > 0 AND NOT a.attisdropped
    GROUP BY c.tableoid, c.oid),
models AS (
    SELECT source, columns, NOT EXISTS (
        SELECT FROM pg_class c WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
            AND format('%s.%I', c.relnamespace::regnamespace, c.relname) = source) AS has_lost_its_source
    FROM @extschema@._models)
INSERT INTO @extschema@._unmarked_outputs
SELECT t.oid, (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(NULL::@extschema@._models)), t.name,
    CASE WHEN t.has_scores THEN 'apply' ELSE 'inverse' END
FROM tables t
WHERE (t.has_scores AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = t.oid AND attname = 'pc1')
       OR (t.has_scores OR EXISTS (SELECT FROM models m WHERE m.columns <@ t.doubles))
           AND t.name NOT IN (SELECT source FROM models))
    -- It may be a model's source, under a new name.
    AND NOT EXISTS (SELECT FROM models m WHERE m.has_lost_its_source AND m.columns <@ t.columns);
