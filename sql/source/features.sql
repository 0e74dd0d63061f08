-- Which columns are the features.

CREATE OR REPLACE FUNCTION madpca._default_features(
    columns madpca._column[], taken text[], relation_name text) RETURNS madpca._column[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbers CONSTANT madpca._column[] := ARRAY(
        SELECT c FROM unnest(columns) c WHERE c.kind = 'number' AND NOT c.is_key AND c.name <> ALL (taken));
    arrays CONSTANT madpca._column[] := ARRAY(
        SELECT c FROM unnest(columns) c WHERE c.kind IN ('array', 'vector') AND c.name <> ALL (taken));
    chosen CONSTANT text[] := madpca._names(numbers || arrays);
    left_out CONSTANT text := madpca._list(nullif(ARRAY(
        SELECT format('"%s" (%s)', c.name, CASE WHEN c.name = ANY (taken) THEN 'by option'
                                                WHEN c.kind = 'number' THEN 'key' ELSE c.type END)
        FROM unnest(columns) c WHERE c.name <> ALL (chosen)), '{}'), '');
BEGIN
    IF chosen = '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no numeric columns to use as features%s', relation_name, ': left out '
                || left_out),
            HINT = 'Name keys or booleans in features. Cast numbers stored as text in a view: column::float8.';
    ELSIF cardinality(arrays) > 0 AND cardinality(chosen) > 1 THEN
        RAISE invalid_parameter_value USING HINT = 'Name the ones to use in features.', MESSAGE = format(
            'the features of %s are ambiguous: it has the arrays %s%s', relation_name,
            madpca._list(madpca._names(arrays)),
            ' and the numeric columns ' || madpca._list(nullif(madpca._names(numbers), '{}')));
    END IF;
    RAISE NOTICE 'features: %', concat(madpca._list(chosen), '; left out: ' || left_out);
    RETURN numbers || arrays;
END $$;

CREATE OR REPLACE FUNCTION madpca._check_numeric(
    columns madpca._column[], relation_name text, allow_array boolean) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c madpca._column;
BEGIN
    SELECT * INTO c FROM unnest(columns) AS u
    WHERE u.kind = 'other' OR u.kind IN ('array', 'vector') AND NOT allow_array LIMIT 1;
    IF FOUND THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of %s is %s, not a number', c.name, relation_name, c.type),
            HINT = CASE WHEN c.kind <> 'other' THEN 'An array can be used only as the one feature column.'
                        ELSE format('Turn it into a number in a view%s.', CASE
                            WHEN c.key_type LIKE 'pg_catalog.text%' THEN format(', as %I::float8', c.name)
                            WHEN c.type ~ '^(date|time|interval)' THEN format(', as extract(epoch FROM %I)', c.name)
                        END) END;
    END IF;
END $$;

-- The relation with its features, groups and weights. An array's width is not known yet.
CREATE OR REPLACE FUNCTION madpca._describe(relation oid, caller_path text, options madpca._options)
RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns CONSTANT madpca._column[] := madpca._columns(relation);
    taken CONSTANT text[] := array_remove(options.exclude || options.group_by || options.weights, NULL);
    s madpca._source;
BEGIN
    s.relation := relation;
    s.name := madpca._qualified(relation);
    s.from_sql := s.name;
    s.conditions := '{}';
    s.caller_path := caller_path;
    s.groups := madpca._pick(columns, options.group_by, 'group_by', s.name);
    PERFORM madpca._pick(columns, options.exclude, 'exclude', s.name);
    IF options.weights IS NOT NULL THEN
        s.weight := (madpca._pick(columns, ARRAY[options.weights], 'weights', s.name))[1];
        PERFORM madpca._check_numeric(ARRAY[s.weight], s.name, false);
    END IF;

    IF options.features IS NULL THEN
        s.features := madpca._default_features(columns, taken, s.name);
    ELSIF options.features && (options.exclude || options.group_by) THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'column %s is in features, and also in exclude or group_by',
            madpca._list(ARRAY(SELECT unnest(options.features) INTERSECT SELECT unnest(taken))));
    ELSE
        s.features := madpca._pick(columns, options.features, 'features', s.name);
        PERFORM madpca._check_numeric(s.features, s.name, cardinality(s.features) = 1);
    END IF;
    s.is_array := s.features[1].kind IN ('array', 'vector');
    s.width := CASE WHEN NOT s.is_array THEN cardinality(s.features) END;
    RETURN s;
END $$;

-- An array's features are called column[1], column[2], ...
CREATE OR REPLACE FUNCTION madpca._feature_names(columns text[], is_array boolean, width integer)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN is_array THEN ARRAY(SELECT columns[1] || '[' || i || ']' FROM generate_series(1, width) AS i)
            ELSE columns END;

-- The lengths of the source's arrays: that of the first one, or with groups all of them.
CREATE OR REPLACE FUNCTION madpca._widths(source madpca._source) RETURNS integer[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    feature CONSTANT madpca._column := source.features[1];
    widths integer[];
BEGIN
    IF NOT source.is_array THEN
        RETURN ARRAY[source.width];
    END IF;
    widths := madpca._foreign_widths(source);
    IF widths IS NOT NULL THEN
        RETURN widths;
    END IF;
    widths := ARRAY(
        SELECT width FROM madpca._query(source.caller_path, format(
            CASE WHEN source.groups = '{}' OR feature.kind = 'vector' AND feature.type LIKE '%)'
                 THEN 'SELECT %s FROM %s t WHERE %1$s > 0 LIMIT 1'
                 ELSE 'SELECT DISTINCT %s FROM %s t WHERE %1$s > 0' END,
            format('pg_catalog.cardinality(%s)', feature.value_sql), source.name)) AS q(width integer)
        ORDER BY width DESC);
    IF widths = '{}' THEN
        RAISE data_exception USING MESSAGE = format(
            '%s is empty: it has no rows with values in column "%s"', source.name, feature.name);
    END IF;
    RETURN widths;
END $$;
