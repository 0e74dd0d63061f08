-- The columns of a relation, and how each is read as numbers or as a group key.

CREATE OR REPLACE FUNCTION madpca._base_type(type oid) RETURNS oid
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(
        (SELECT madpca._base_type(typbasetype) FROM pg_type WHERE oid = type AND typtype = 'd'), type);
END $$;

CREATE OR REPLACE FUNCTION madpca._columns(relation oid) RETURNS madpca._column[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbers CONSTANT regtype[] := '{int2, int4, int8, float4, float8, numeric, money}';
    key_columns CONSTANT int2[] := ARRAY(
        SELECT unnest(conkey) FROM pg_constraint WHERE conrelid = relation AND contype IN ('p', 'f')
        UNION
        SELECT adnum FROM pg_attrdef WHERE adrelid = relation AND pg_get_expr(adbin, adrelid) LIKE 'nextval(%');
    result madpca._column[] := '{}';
    c madpca._column;
    attribute record;
    base regtype;
    element regtype;
    reference text;
BEGIN
    FOR attribute IN
        SELECT a.*, t.typtype FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
        WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
    LOOP
        c := NULL;
        c.name := attribute.attname;
        c.type := format_type(attribute.atttypid, attribute.atttypmod);
        c.is_key := attribute.attidentity <> '' OR attribute.attnum = ANY (key_columns) OR c.name ~* '(^|_)id$';
        reference := format('t.%I', c.name);
        base := CASE attribute.typtype WHEN 'd' THEN madpca._base_type(attribute.atttypid)
                                       ELSE attribute.atttypid END;
        c.base_type := base;
        c.value_type := 'double precision';
        IF base = ANY (numbers) OR base = 'boolean'::regtype THEN
            c.kind := CASE WHEN base = 'boolean'::regtype THEN 'boolean' ELSE 'number' END;
            c.value_sql := reference || CASE base WHEN 'money'::regtype THEN '::numeric'
                WHEN 'boolean'::regtype THEN '::integer' ELSE '' END || '::double precision';
        ELSE
            SELECT madpca._base_type(nullif(typelem, 0)),
                CASE WHEN typcategory = 'A' THEN 'array'
                     WHEN typname IN ('vector', 'halfvec', 'sparsevec') AND typnamespace =
                         (SELECT extnamespace FROM pg_extension WHERE extname = 'vector') THEN 'vector' END,
                CASE typname WHEN 'sparsevec' THEN format('::%s.vector', typnamespace::regnamespace) END
            INTO element, c.kind, c.value_sql FROM pg_type WHERE oid = base;
            IF c.kind = 'vector' OR element = 'real'::regtype THEN
                c.value_type := 'real';
            END IF;
            IF c.kind = 'vector' OR c.kind = 'array' AND element = ANY (numbers) THEN
                c.value_sql := concat('(', reference, c.value_sql,
                    CASE element WHEN 'money'::regtype THEN '::numeric[]' END, '::', c.value_type, '[])');
            ELSE
                c.kind := 'other';
            END IF;
        END IF;

        -- json has no equality, and a JSON null cannot be told from NULL in a group key.
        c.key_type := CASE WHEN base IN ('json'::regtype, 'jsonb'::regtype) THEN 'pg_catalog.jsonb'
                           WHEN base IN ('bpchar'::regtype, 'varchar'::regtype, 'text'::regtype) THEN 'pg_catalog.text'
                           ELSE madpca._type_name(base) END;
        c.key_sql := CASE c.key_type WHEN 'pg_catalog.jsonb'
            THEN format('nullif(%s::pg_catalog.jsonb, ''null'')', reference)
            -- A key keeps no array bounds.
            ELSE format(CASE WHEN c.type LIKE '%[]' THEN '(%s::%s)[:]' ELSE '%s::%s' END, reference, c.key_type) END;
        IF attribute.attcollation <> 0 AND attribute.attcollation <> '"default"'::regcollation THEN
            c.collation_id := attribute.attcollation;
            c.key_type := c.key_type || ' COLLATE ' || attribute.attcollation::regcollation;
        END IF;
        result := result || c;
    END LOOP;
    RETURN result;
END $$;

CREATE OR REPLACE FUNCTION madpca._names(columns madpca._column[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT name FROM unnest(columns));
END $$;

-- The named columns, in the order of their names.
CREATE OR REPLACE FUNCTION madpca._pick(
    columns madpca._column[], names text[], option text, relation_name text)
RETURNS madpca._column[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    culprits text[];
BEGIN
    IF coalesce(cardinality(names), 0) = 0 THEN
        RETURN '{}';
    END IF;
    culprits := ARRAY(SELECT coalesce(n, 'NULL') FROM unnest(names) AS n
                      WHERE NOT EXISTS (SELECT FROM unnest(columns) c WHERE c.name = n));
    IF culprits <> '{}' THEN
        RAISE undefined_column USING
            MESSAGE = format('column %s of %s does not exist (%s)', madpca._list(culprits), relation_name, option),
            HINT = coalesce(madpca._did_you_mean(madpca._nearest_names(culprits[1], madpca._names(columns))),
                format('Names are exact, with no quotes inside. The columns are %s.', madpca._list(madpca._names(columns))));
    END IF;
    culprits := ARRAY(SELECT n FROM unnest(names) AS n GROUP BY n HAVING count(*) > 1);
    IF culprits <> '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('column %s is named twice in %s', madpca._list(culprits), option);
    END IF;
    RETURN ARRAY(SELECT c FROM unnest(names) WITH ORDINALITY AS n(name, i)
                 JOIN unnest(columns) c ON c.name = n.name ORDER BY n.i);
END $$;
