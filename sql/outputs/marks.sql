-- Which tables madpca made. Each has a CHECK constraint that is always true, whose comment names the model. So the mark
-- is dumped, renamed and dropped with the table, and the table needs nothing of madpca. The constraint is NOT VALID,
-- which a copy made by CREATE TABLE ... LIKE is not.

-- NULL for a table that has none.
CREATE OR REPLACE FUNCTION madpca._mark_of(relation oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT substring(obj_description(oid, 'pg_constraint') FROM '^madpca: ([{].*[}])$')::jsonb
            FROM pg_constraint WHERE conrelid = relation AND conname = 'made_by_madpca' AND NOT convalidated);
END $$;

-- A hash of all that the catalogs say about a table, apart from its size and age.
CREATE OR REPLACE FUNCTION madpca._settings_of(relation oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT encode(sha256(convert_to(jsonb_build_array(
            to_jsonb(c) - '{relpages, reltuples, relallvisible, relallfrozen, relfrozenxid, relminmxid}'::text[],
            (SELECT array_agg(a::text ORDER BY attnum) FROM pg_attribute a WHERE attrelid = c.oid),
            (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid),
            (SELECT count(*) FROM pg_depend WHERE (refclassid, refobjid) IN (
                (c.tableoid, c.oid), ('pg_type'::regclass::oid, c.reltype))),
            (SELECT count(*) FROM pg_description WHERE classoid = c.tableoid AND objoid = c.oid),
            (SELECT count(*) FROM pg_seclabel WHERE classoid = c.tableoid AND objoid = c.oid))::text, 'UTF8')), 'hex')
        FROM pg_class c WHERE c.oid = relation);
END $$;

-- Whether making the table anew would lose nothing. Subscribers to a publication would keep its old rows.
CREATE OR REPLACE FUNCTION madpca._is_untouched(relation oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = relation AND pg_get_userbyid(c.relowner) = current_user
          AND madpca._mark_of(relation) ->> 'settings' = madpca._settings_of(relation)
          AND NOT EXISTS (SELECT FROM pg_publication_tables p WHERE p.schemaname = n.nspname AND p.tablename = c.relname));
END $$;

-- A hash of the space that a model's scores lie in. Neither rounding nor the number of components changes it.
CREATE OR REPLACE FUNCTION madpca._basis_of(name text, fits madpca._fits[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options CONSTANT jsonb := (madpca._find_model(name)).options;
BEGIN
    RETURN encode(sha256(convert_to(jsonb_build_array(options -> 'center', options -> 'scale', options -> 'whiten', ARRAY(
        SELECT (f.group_key, to_char(f.eigenvalues[1], '9.999EEEE'), ARRAY(
            SELECT round((mean / nullif(std_dev, 0))::numeric, 2) FROM unnest(f.mean[:8], f.std_dev[:8]) AS u(mean, std_dev)))
        FROM unnest(fits) AS f))::text, 'UTF8')), 'hex');
END $$;

-- inherited are the roles that have the table by default privileges.
CREATE OR REPLACE FUNCTION madpca._mark(
    relation regclass, name text, basis text, inherited name[], is_untouched boolean) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF madpca._mark_of(relation) IS NULL THEN
        EXECUTE format('ALTER TABLE %s ADD CONSTRAINT made_by_madpca CHECK (true) NOT VALID', relation);
    END IF;
    EXECUTE format('COMMENT ON CONSTRAINT made_by_madpca ON %s IS %L', relation, 'madpca: ' || jsonb_build_object(
        'model', name, 'basis', basis, 'inherited', inherited,
        'column_count', (SELECT relnatts FROM pg_class WHERE oid = relation),
        'settings', CASE WHEN is_untouched THEN madpca._settings_of(relation) END)::text);
END $$;

-- Whether the upgrade took the table for an output, and its columns could come from this source and the restored ones.
-- A restore changes oids, and then names count.
CREATE OR REPLACE FUNCTION madpca._is_unmarked_output(relation oid, source oid, restored text[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM madpca._unmarked_outputs o
        WHERE (o.made_by = 'apply' OR restored <> '{}')
          AND CASE WHEN o.models_oid = madpca._models_table() THEN o.table_oid = relation
                   ELSE o.name = madpca._qualified(relation) END)
        AND NOT EXISTS (
            SELECT FROM unnest(madpca._columns(relation))
            WHERE name <> ALL (madpca._names(madpca._columns(source)) || restored)
              AND name !~ '^(pc[0-9]+|scores|reconstruction_error|t2|is_outlier)$');
END $$;
