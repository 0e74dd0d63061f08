-- Which columns are the features, and of what kinds.

-- Each column as a feature of the kind that kinds names for it, or else of the plain kind that takes its type.
CREATE OR REPLACE FUNCTION madpca._as_features(columns madpca._column[], kinds jsonb DEFAULT '{}')
RETURNS madpca._feature[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET jit = off AS $$
DECLARE
    features madpca._feature[];
    completions text;
BEGIN
    SELECT array_agg(ROW(c.name, c.type, c.base_type, c.item_type, c.has_modifier, k.name, k.layout, k.is_default,
                NULL, 'double precision', bits, NULL, NULL)::madpca._feature
            ORDER BY c.ordinality),
        string_agg(DISTINCT 'WHEN ' || quote_literal(k.name) || ' THEN ' || k.complete || '(f)', ' ')
    INTO features, completions
    FROM unnest(columns) WITH ORDINALITY AS c LEFT JOIN madpca._kinds() AS k
        ON c.item_type = ANY (k.item_types) AND c.is_array = (k.layout = 'array')
            AND coalesce(k.name = kinds ->> c.name, k.is_plain),
        LATERAL (SELECT CASE WHEN c.item_type = 'halfvec' THEN 11
                             WHEN c.item_type IN ('float4', 'vector', 'sparsevec') THEN 24
                             WHEN c.item_type IN ('float8', 'numeric') THEN 53
                             ELSE 128 END) AS significant(bits);  -- exact types get more than any float has
    IF completions IS NOT NULL THEN
        EXECUTE format('SELECT ARRAY(SELECT CASE f.kind %s ELSE f END FROM unnest($1) AS f)', completions)
        INTO features USING features;
    END IF;
    RETURN coalesce(features, '{}');
END $$;

CREATE OR REPLACE FUNCTION madpca._as_feature(c madpca._column) RETURNS madpca._feature
LANGUAGE sql STABLE
RETURN (madpca._as_features(ARRAY[c]))[1];

CREATE OR REPLACE FUNCTION madpca._default_features(
    columns madpca._column[], kinds jsonb, taken text[], relation_name text) RETURNS madpca._feature[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    features CONSTANT madpca._feature[] := madpca._as_features(columns, kinds);
    keys CONSTANT text[] := ARRAY(SELECT name FROM unnest(columns) WHERE is_key);
    numbers CONSTANT madpca._feature[] := ARRAY(
        SELECT f FROM unnest(features) f WHERE f.is_default AND f.layout = 'columns' AND f.name <> ALL (taken || keys));
    arrays CONSTANT madpca._feature[] := ARRAY(
        SELECT f FROM unnest(features) f WHERE f.is_default AND f.layout <> 'columns' AND f.name <> ALL (taken));
    chosen CONSTANT text[] := madpca._names(numbers || arrays);
    left_out CONSTANT text := madpca._list(nullif(ARRAY(
        SELECT format('"%s" (%s)', f.name, CASE WHEN f.name = ANY (taken) THEN 'by option'
                                                WHEN f.is_default THEN 'key' ELSE f.type END)
        FROM unnest(features) f WHERE f.name <> ALL (chosen)), '{}'), '');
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
    features madpca._feature[], relation_name text, allow_array boolean) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    f madpca._feature;
BEGIN
    SELECT * INTO f FROM unnest(features) WHERE kind IS NULL OR layout <> 'columns' AND NOT allow_array LIMIT 1;
    IF FOUND THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of %s is %s, not a number', f.name, relation_name, f.type),
            HINT = CASE WHEN f.kind IS NOT NULL THEN 'An array can be used only as the one feature column.'
                        ELSE format('Turn it into a number in a view%s.', CASE
                            WHEN madpca._type_family(f.base_type) = 'text' THEN format(', as %I::float8', f.name)
                            WHEN (madpca._base_type(f.base_type)).typcategory IN ('D', 'T')  -- times and intervals
                                THEN format(', as extract(epoch FROM %I)', f.name) END) END;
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
    PERFORM madpca._pick(columns, ARRAY(SELECT jsonb_object_keys(options.kinds)), 'kinds', s.name);
    IF options.weights IS NOT NULL THEN
        s.weight := madpca._as_feature((madpca._pick(columns, ARRAY[options.weights], 'weights', s.name))[1]);
        PERFORM madpca._check_numeric(ARRAY[s.weight], s.name, false);
    END IF;

    IF options.features IS NULL THEN
        s.features := madpca._default_features(columns, options.kinds, taken, s.name);
    ELSIF options.features && (options.exclude || options.group_by) THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'column %s is in features, and also in exclude or group_by',
            madpca._list(ARRAY(SELECT unnest(options.features) INTERSECT SELECT unnest(taken))));
    ELSE
        s.features := madpca._as_features(madpca._pick(columns, options.features, 'features', s.name), options.kinds);
        PERFORM madpca._check_numeric(s.features, s.name, cardinality(s.features) = 1);
    END IF;
    s.is_array := s.features[1].layout <> 'columns';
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
    feature CONSTANT madpca._feature := source.features[1];
    widths integer[];
BEGIN
    IF NOT source.is_array THEN
        RETURN ARRAY[source.width];
    END IF;
    widths := ARRAY(
        SELECT width FROM madpca._query(source.caller_path, format(
            CASE WHEN source.groups = '{}' OR feature.layout = 'vector' AND feature.has_modifier
                 THEN 'SELECT %s FROM %s t WHERE %1$s > 0 LIMIT 1'
                 ELSE 'SELECT DISTINCT %s FROM %s t WHERE %1$s > 0' END,
            feature.length_sql, source.name)) AS q(width integer)
        ORDER BY width DESC);
    IF widths = '{}' THEN
        RAISE data_exception USING MESSAGE = format(
            '%s is empty: it has no rows with values in column "%s"', source.name, feature.name);
    END IF;
    RETURN widths;
END $$;

-- The names of the columns that the source reads, each once.
CREATE OR REPLACE FUNCTION madpca._used_columns(source madpca._source) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT DISTINCT name FROM unnest(madpca._names((source).features) || madpca._names((source).groups)
        || (source).weight.name) AS name WHERE name IS NOT NULL);
