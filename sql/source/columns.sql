-- The columns of a relation, and how each is read as a group key.

-- The type beneath any domains.
CREATE OR REPLACE FUNCTION madpca._base_type(type oid) RETURNS pg_type
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT CASE t.typtype WHEN 'd' THEN madpca._base_type(t.typbasetype) ELSE t END
            FROM pg_type t WHERE t.oid = type);
END $$;

-- Types of one family can be compared with no loss.
CREATE OR REPLACE FUNCTION madpca._type_family(type regtype) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN type = ANY ('{int2, int4, int8}'::regtype[]) THEN 'integer'
            WHEN type = ANY ('{float4, float8, numeric}'::regtype[]) THEN 'fraction'
            WHEN type = ANY ('{text, varchar, bpchar}'::regtype[]) THEN 'text'
            WHEN type = ANY ('{json, jsonb}'::regtype[]) THEN 'json'
            ELSE type::oid::text END;

CREATE OR REPLACE FUNCTION madpca._columns(relation oid) RETURNS madpca._column[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    vector_home CONSTANT oid := (SELECT extnamespace FROM pg_extension WHERE extname = 'vector');
    key_columns CONSTANT int2[] := ARRAY(
        SELECT unnest(conkey) FROM pg_constraint WHERE conrelid = relation AND contype IN ('p', 'f')
        UNION
        SELECT adnum FROM pg_attrdef WHERE adrelid = relation AND pg_get_expr(adbin, adrelid) LIKE 'nextval(%');
    result madpca._column[] := '{}';
    c madpca._column;
    attribute record;
    base pg_type;
    item pg_type;
    key_type text;
BEGIN
    FOR attribute IN
        SELECT * FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum
    LOOP
        -- Neighbours mostly share their type, and a filled column's trigger calls this for every row.
        IF base.oid IS DISTINCT FROM attribute.atttypid THEN
            base := madpca._base_type(attribute.atttypid);
            c.base_type := base.oid;
            c.is_array := base.typcategory = 'A';
            item := CASE WHEN c.is_array THEN madpca._base_type(base.typelem) ELSE base END;
            c.item_type := CASE WHEN item.typtype = 'b'
                AND item.typnamespace IN ('pg_catalog'::regnamespace, vector_home) THEN item.typname END;
            key_type := CASE madpca._type_family(base.oid) WHEN 'json' THEN 'pg_catalog.jsonb'
                WHEN 'text' THEN 'pg_catalog.text' ELSE format('%s.%I', base.typnamespace::regnamespace, base.typname) END;
        END IF;
        c.name := attribute.attname;
        c.type := format_type(attribute.atttypid, attribute.atttypmod);
        c.has_modifier := attribute.atttypmod >= 0;
        c.is_key := attribute.attidentity <> '' OR attribute.attnum = ANY (key_columns) OR c.name ~* '(^|_)id$';
        c.collation_id := nullif(nullif(attribute.attcollation, 0), '"default"'::regcollation);
        c.key_type := concat(key_type, ' COLLATE ' || c.collation_id::regcollation);
        c.key_sql := format(CASE
            -- json has no equality, and a JSON null cannot be told from NULL in a group key.
            WHEN key_type = 'pg_catalog.jsonb' THEN 'nullif(t.%I::%s, ''null'')'
            -- A key keeps no array bounds.
            WHEN c.is_array AND base.typarray = 0 THEN '(t.%I::%s)[:]'
            ELSE 't.%I::%s' END, c.name, key_type);
        result := result || c;
    END LOOP;
    RETURN result;
END $$;

-- Of columns or of features.
CREATE OR REPLACE FUNCTION madpca._names(columns anyarray) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT name FROM unnest(columns));
$$;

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
