-- The one place that resolves the names of inputs, and the one for outputs.

-- The parts of a relation name as SQL reads it.
CREATE OR REPLACE FUNCTION madpca._name_parts(name text, role text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(parse_ident(name)) <= 2 THEN
        RETURN parse_ident(name);
    END IF;
    RAISE invalid_parameter_value;  -- as parse_ident does for any other bad name
EXCEPTION WHEN invalid_parameter_value THEN
    RAISE invalid_name USING
        MESSAGE = format('%s must be the name of a table or view, not %L', role, name),
        HINT = 'Write it as in SQL, such as sales.q1 or "My Table" with its quotes. For a query, make a view.';
END $$;

CREATE OR REPLACE FUNCTION madpca._look_up(parts text[], caller_path text) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := array_to_string(madpca._each('%I', parts), '.');
BEGIN
    PERFORM set_config('search_path', caller_path, true);
    RETURN pg_catalog.to_regclass(name);
END $$;

-- Of the relations that this role may read, those whose names are nearest, each as the caller would write it.
CREATE OR REPLACE FUNCTION madpca._nearest_relations(parts text[], caller_path text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        WITH readable AS (
            SELECT c.oid, c.relname::text COLLATE "default" AS name FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname NOT IN ('pg_catalog', 'information_schema')
              AND NOT pg_is_other_temp_schema(n.oid) AND has_schema_privilege(n.oid, 'USAGE')
              AND has_any_column_privilege(c.oid, 'SELECT'))
        SELECT CASE WHEN is_on_path THEN quote_ident(name) ELSE madpca._qualified(oid) END
        FROM readable, LATERAL (VALUES (madpca._look_up(ARRAY[name], caller_path) = oid)) AS found(is_on_path)
        WHERE name IN (SELECT unnest(madpca._nearest_names(parts[cardinality(parts)], ARRAY(SELECT DISTINCT name FROM readable))))
        ORDER BY is_on_path IS NOT TRUE, 1 LIMIT 3);
END $$;

CREATE OR REPLACE FUNCTION madpca._find_relation(name text, caller_path text, role text DEFAULT 'source')
RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation CONSTANT oid := madpca._look_up(madpca._name_parts(name, role), caller_path);
BEGIN
    IF relation IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('table or view %L does not exist', name),
            HINT = coalesce(madpca._did_you_mean(madpca._nearest_relations(madpca._name_parts(name, role), caller_path), ''),
                'Names are read as in SQL: capitals need double quotes, and other schemas a prefix.');
    END IF;
    IF (SELECT relkind FROM pg_class WHERE oid = relation) NOT IN ('r', 'p', 'v', 'm', 'f') THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table or view', relation::regclass);
    END IF;
    RETURN relation;
END $$;

CREATE OR REPLACE FUNCTION madpca._qualified(relation oid) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (pg_identify_object('pg_class'::regclass, relation, 0)).identity;

-- The quoted, qualified name of an output, which must be free unless replace is set.
CREATE OR REPLACE FUNCTION madpca._claim_output(
    name text, caller_path text, source oid, replace boolean, suffix text DEFAULT '',
    hint text DEFAULT 'Set replace to overwrite it, or choose another name.') RETURNS text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := madpca._name_parts(name, 'output');
    last CONSTANT integer := cardinality(parts);
    qualified text;
BEGIN
    parts[last] := parts[last] || suffix;
    IF octet_length(parts[last]) > 63 THEN
        RAISE name_too_long USING MESSAGE = format('output name "%s" is longer than 63 bytes', parts[last]);
    END IF;
    IF last = 1 THEN
        -- Where the name already means a relation, a new one elsewhere would hide it or be hidden.
        SELECT n.nspname::text || parts INTO parts
        FROM madpca._query(caller_path, 'SELECT pg_catalog.current_schema()') AS c(nspname name)
        LEFT JOIN pg_class r ON r.oid = madpca._look_up(parts, caller_path)
        JOIN pg_namespace n ON CASE WHEN r.oid IS NULL THEN n.nspname = c.nspname ELSE n.oid = r.relnamespace END;
        IF parts IS NULL THEN
            RAISE invalid_schema_name USING MESSAGE = format('search_path has no schema to create %L in', name),
                HINT = 'Give the output a schema, such as public.scores.';
        END IF;
    END IF;
    qualified := format('%I.%I', parts[1], parts[2]);
    -- Two callers with one output take turns.
    PERFORM pg_advisory_xact_lock(hashtextextended('madpca output ' || qualified, 0));
    IF to_regclass(qualified) = source THEN
        RAISE invalid_parameter_value USING MESSAGE = format('output %s is the source', qualified),
            HINT = 'Choose another name: madpca never drops the source.';
    ELSIF to_regclass(qualified) IS NOT NULL AND replace IS NOT TRUE THEN
        RAISE duplicate_table USING MESSAGE = format('output %s already exists', qualified), HINT = hint;
    END IF;
    RETURN qualified;
END $$;
