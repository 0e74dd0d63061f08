-- The source as rows of numbers: group keys k1.., the weight w, and either x1.. or the array x.

CREATE OR REPLACE FUNCTION madpca._refuse_shape(x anyarray, width integer, column_name text) RETURNS anyarray
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF array_ndims(x) > 1 THEN
        RAISE array_subscript_error USING HINT = 'Flatten it in a view: ARRAY(SELECT unnest(column)).',
            MESSAGE = format('column "%s" holds an array of %s dimensions, not 1', column_name, array_ndims(x));
    END IF;
    RAISE array_subscript_error USING HINT = 'All arrays need the same length; with a model, its own.',
        MESSAGE = format('column "%s" is ragged: expected arrays of length %s, found one of length %s',
            column_name, width, cardinality(x));
END $$;

CREATE OR REPLACE FUNCTION madpca._refuse_weight(weight float8, column_name text) RETURNS float8
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = format(
        'column "%s" holds the negative weight %s', column_name, weight);
END $$;

CREATE OR REPLACE FUNCTION madpca._refuse_infinity(feature text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE numeric_value_out_of_range USING MESSAGE = format('column "%s" holds infinity', feature),
        HINT = 'Filter those rows out in a view, or turn the values into NULL.';
END $$;

-- Reads an array once: a TOASTed one would be fetched again at each use. Its subscripts then start at 1.
CREATE OR REPLACE FUNCTION madpca._fetched_sql(feature madpca._feature) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (feature).value_sql || CASE (feature).layout WHEN 'array' THEN '[:]' ELSE '' END;

-- The array x, which must be NULL or as long as width_sql says.
CREATE OR REPLACE FUNCTION madpca._checked_array_sql(
    source madpca._source, x text, width_sql text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format($sql$
        CASE WHEN pg_catalog.array_length(%1$s, 1) = %2$s AND pg_catalog.array_ndims(%1$s) = 1 THEN %1$s
             WHEN %1$s IS NULL OR %2$s IS NULL THEN pg_catalog.array_fill(NULL::%3$s, ARRAY[%4$s])
             ELSE madpca._refuse_shape(%1$s, %2$s, %5$L) END$sql$,
        x, width_sql, source.features[1].value_type, source.width, source.features[1].name);
END $$;

-- Stored float8 columns are cheaper to read twice than to pass through a subquery. Anything else is not.
CREATE OR REPLACE FUNCTION madpca._is_plain(source madpca._source) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT relkind <> 'v' FROM pg_class WHERE oid = (source).relation)
    AND NOT EXISTS (SELECT FROM unnest((source).features) WHERE type <> 'double precision');

-- Each feature of a row of _rows_sql.
CREATE OR REPLACE FUNCTION madpca._terms(source madpca._source) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN madpca._numbered(
        CASE WHEN source.is_array THEN 'r.x[#]::double precision' ELSE 'r.x#' END, source.width);
END $$;

-- The features of a row of _rows_sql as one array, and last its weight, if any.
CREATE OR REPLACE FUNCTION madpca._row_array_sql(source madpca._source) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    weight CONSTANT text := CASE WHEN (source.weight).name IS NOT NULL THEN 'r.w' END;
BEGIN
    RETURN CASE WHEN NOT source.is_array THEN 'ARRAY[' || madpca._commas(madpca._terms(source) || weight)
        || ']'
                WHEN weight IS NULL THEN 'r.x'
                ELSE 'pg_catalog.array_append(r.x::double precision[], r.w)' END;
END $$;

-- The columns of _rows_sql, given the expression of each feature.
CREATE OR REPLACE FUNCTION madpca._feature_columns(source madpca._source, terms text[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN CASE WHEN (source).is_array THEN ARRAY['ARRAY[' || madpca._commas(terms) || '] AS x']
            ELSE madpca._aliased(terms, 'x') END;

-- A subquery, to be given the alias r. With fill, the features are deviations from its centers,
-- because at a large offset no float is near enough to the mean to stand in a gap.
CREATE OR REPLACE FUNCTION madpca._rows_sql(
    source madpca._source, fill madpca._group_values[] DEFAULT NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    weight CONSTANT madpca._feature := source.weight;
    -- A row of weight 0 stands for no copies of that row.
    conditions CONSTANT text[] := 'true'::text || source.conditions || (weight.value_sql || ' IS DISTINCT FROM ''0''');
    from_sql CONSTANT text := format('%s t WHERE %s', source.from_sql, array_to_string(conditions, ' AND '));
    others text[] := madpca._key_columns(source);
    passed text[] := madpca._keys(source, 'r');
    result text;
    means record;
BEGIN
    IF weight.name IS NOT NULL THEN
        others := others || format(
            'CASE WHEN %1$s < ''0'' THEN madpca._refuse_weight(%1$s, %2$L) ELSE %1$s END AS w',
            weight.value_sql, weight.name);
        passed := passed || 'r.w'::text;
    END IF;
    IF source.is_array THEN
        result := format('(SELECT %s AS x FROM %s r)',
            madpca._commas(passed || madpca._checked_array_sql(source, 'r.x', source.width::text)),
            madpca._fenced(others || (madpca._fetched_sql(source.features[1]) || ' AS x'), from_sql));
    ELSE
        result := format('(SELECT %s FROM %s)', madpca._commas(
            others || madpca._feature_columns(source, ARRAY(SELECT value_sql FROM unnest(source.features)))),
            from_sql);
    END IF;
    IF fill IS NULL THEN
        RETURN result;
    END IF;
    means := madpca._lookup_sql(source, fill, 'r');
    RETURN format('(SELECT %s FROM %s r%s)',
        madpca._commas(passed || madpca._feature_columns(
            source, madpca._each('coalesce(nullif(%s, ''NaN'') - %s, %s)', madpca._terms(source),
                means.centers, CASE WHEN means.is_shared THEN madpca._floats_sql(fill[1].residual)
                                    ELSE madpca._numbered('g.residual[#]', source.width) END))),
        madpca._once_sql(source, result), means.join_sql);
END $$;

-- For kernels that fill gaps a chunk at a time: the centers and then the residuals of the chunk c, as one array.
-- The join is an outer one, so that no plan reads the chunks twice.
CREATE OR REPLACE FUNCTION madpca._chunk_fill_sql(
    source madpca._source, fill madpca._group_values[], OUT join_sql text, OUT means_sql text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF fill IS NULL THEN
        RETURN;
    END IF;
    join_sql := ' LEFT' || nullif((madpca._lookup_sql(source, fill, 'c')).join_sql, '');
    means_sql := format('pg_catalog.array_replace(%s, NULL, ''NaN'')', CASE
        WHEN join_sql IS NULL THEN madpca._literal(fill[1].center || fill[1].residual)
        ELSE 'pg_catalog.array_cat(g.center, g.residual)' END);
END $$;

CREATE OR REPLACE FUNCTION madpca._has_fewer_rows(source text, caller_path text, threshold bigint)
RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT n < threshold FROM madpca._query(caller_path, format(
        'SELECT pg_catalog.count(*) FROM (SELECT 1 FROM %s LIMIT %s) t',
        madpca._qualified(madpca._find_relation(source, caller_path)), threshold)) AS q(n bigint));
END $$;

-- Rows whose array can be subscripted many times without being checked again each time.
CREATE OR REPLACE FUNCTION madpca._once_sql(source madpca._source, rows_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (source).is_array THEN madpca._fenced('{r.*}', rows_sql || ' r') ELSE rows_sql END;
