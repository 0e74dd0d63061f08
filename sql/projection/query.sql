-- The SQL that projects rows. Tables, views, inverse and MADlib's functions are all written with it.

CREATE OR REPLACE FUNCTION @extschema@._refuse_infinite_row(x float8[], columns text[], is_array boolean)
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@._refuse_infinity((@extschema@._feature_names(columns, is_array, cardinality(x)))[
        least(array_position(x, 'Infinity'), array_position(x, '-Infinity'))]);
END $$;

-- fits_sql is a FROM item with the rows of fits. extras are more columns for m, over such a row f.
CREATE OR REPLACE FUNCTION @extschema@._model_sql_for(
    model @extschema@._models, fits @extschema@._fits[], fits_sql text, source @extschema@._source,
    n_components integer, carried_count integer, extras text[] DEFAULT '{}') RETURNS @extschema@._model_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_spelled_out CONSTANT integer := 120000;
    is_centered CONSTANT boolean := (model.options -> 'center')::boolean;
    is_scaled CONSTANT boolean := (model.options -> 'scale')::boolean;
    fit CONSTANT @extschema@._fits := fits[1];
    m @extschema@._model_sql;
BEGIN
    SELECT max(cardinality(mean)), max(f.n_components),
        count(DISTINCT cardinality(mean)) > 1 OR count(DISTINCT f.n_components) > 1
    INTO m.width, m.k, m.is_ragged FROM unnest(fits) AS f;
    PERFORM @extschema@._check_option(n_components BETWEEN 1 AND m.k, 'n_components', n_components,
        format('from 1 to the model''s %s', m.k));
    m.k := coalesce(n_components, m.k);
    m.is_looped := m.k::bigint * m.width > most_spelled_out;
    m.as_arrays := m.is_looped OR carried_count + m.k + 2 * m.width > 1600;

    IF source.groups = '{}' AND NOT m.is_looped THEN
        m.join_sql := '';
        m.carried := '{}';
        m.means := @extschema@._floats_sql(fit.mean);
        m.centers := ARRAY(
            SELECT CASE WHEN is_centered THEN concat(' - ', mean,
                CASE WHEN abs(residual) * 1e15 > std_dev THEN ' - ' || residual_sql END) ELSE '' END
            FROM unnest(m.means, fit.mean_residual, @extschema@._floats_sql(fit.mean_residual), fit.std_dev)
                AS u(mean, residual, residual_sql, std_dev));
        m.scales := CASE WHEN is_scaled THEN @extschema@._floats_sql(fit.scale) END;
        m.components := fit.components[:m.k];
        m.std_devs := @extschema@._floats_sql(ARRAY(SELECT sqrt(e) FROM unnest(fit.eigenvalues[:m.k]) AS e));
        RETURN m;
    END IF;

    m.join_sql := format(' LEFT JOIN %s m ON %s',
        @extschema@._with_keys_sql(source, @extschema@._fenced(ARRAY[
            'f.group_key', 'pg_catalog.cardinality(f.mean) AS width', format('least(f.n_components, %s) AS k', m.k),
            'f.mean[:] AS mean', 'f.mean_residual[:] AS mean_residual', 'f.scale[:] AS scale',
            format('f.components[:%s] AS components', m.k),
            format('ARRAY(SELECT pg_catalog.sqrt(e) FROM pg_catalog.unnest(f.eigenvalues[:least(f.n_components, %s)]) e)
                    AS std_devs', m.k)] || extras, fits_sql || ' f')),
        @extschema@._same_group_sql(source, 'r', 'm'));
    m.carried := '{width, k, components, std_devs}'::text[] || ARRAY(SELECT substring(e FROM '[a-z0-9_]+$') FROM unnest(extras) e);
    m.means := @extschema@._numbered('m.mean[#]', m.width);
    m.centers := @extschema@._numbered(
        CASE WHEN is_centered THEN ' - coalesce(m.mean[#], 0) - coalesce(m.mean_residual[#], 0)' ELSE '' END, m.width);
    m.scales := CASE WHEN is_scaled THEN @extschema@._numbered('coalesce(m.scale[#], 1)', m.width) END;
    m.std_devs := @extschema@._numbered('r.std_devs[#]', m.k);
    RETURN m;
END $$;

-- The terms times the components, or with backwards, times their transpose. One array if m.is_looped.
CREATE OR REPLACE FUNCTION @extschema@._product_sql(m @extschema@._model_sql, terms text[], backwards boolean)
RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outputs CONSTANT integer := CASE WHEN backwards THEN m.width ELSE m.k END;
    entry CONSTANT text := format(CASE WHEN m.is_ragged THEN 'coalesce(%s, 0)' ELSE '%s' END,
        CASE WHEN backwards THEN 'r.components[%4$s][#]' ELSE 'r.components[#][%4$s]' END);
    components CONSTANT float8[] := m.components;
    template text;
BEGIN
    IF components IS NOT NULL THEN
        RETURN ARRAY(
            SELECT @extschema@._sum_sql(@extschema@._each('%s * %s', terms, @extschema@._floats_sql(
                CASE WHEN backwards THEN components[:][i:i] ELSE components[i:i] END)))
            FROM generate_series(1, outputs) AS i);
    END IF;
    template := @extschema@._sum_sql(@extschema@._each('%1$s * ' || entry, terms));
    RETURN CASE WHEN m.is_looped
        THEN ARRAY[format('ARRAY(SELECT %s FROM pg_catalog.generate_series(1, %s) AS i)', replace(template, '#', 'i'), outputs)]
        ELSE @extschema@._numbered(template, outputs) END;
END $$;

-- Computes the expressions once, in a new level of the query, and gives the terms that then stand for them.
CREATE OR REPLACE FUNCTION @extschema@._add_level(
    m @extschema@._model_sql, name text, expressions text[], count integer,
    INOUT from_sql text, INOUT passed text[], OUT terms text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names CONSTANT text[] := CASE WHEN m.as_arrays THEN ARRAY[name] ELSE @extschema@._numbered(name || '#', count) END;
BEGIN
    IF m.as_arrays AND cardinality(expressions) = count THEN
        expressions := ARRAY[format('ARRAY[%s]', @extschema@._commas(expressions))];
    END IF;
    from_sql := @extschema@._fenced(passed || @extschema@._each('%s AS %s', expressions, names), from_sql) || ' r';
    passed := ARRAY(SELECT 'r.' || substring(item FROM '[a-z0-9_]+$') FROM unnest(passed) AS item) || @extschema@._each('r.%s', names);
    terms := @extschema@._numbered('r.' || name || CASE WHEN m.as_arrays THEN '[#]' ELSE '#' END, count);
END $$;

-- The source's rows joined to their groups; the columns to pass on, with ok among them; and the input values.
-- A group uses the first count_sql values, and the others count as zero.
CREATE OR REPLACE FUNCTION @extschema@._input_sql(
    m @extschema@._model_sql, source @extschema@._source, carried text[], count_sql text, fills text[],
    OUT from_sql text, OUT passed text[], OUT terms text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_joined CONSTANT boolean := m.join_sql <> '';
    columns CONSTANT text[] := @extschema@._each('%s AS c%4$s', carried)
        || ARRAY(SELECT format('%s AS k%s', key_sql, ordinality) FROM unnest(source.groups) WITH ORDINALITY)
        || CASE WHEN source.is_array THEN ARRAY[@extschema@._fetched_sql(source.features[1]) || ' AS x']
                ELSE @extschema@._feature_columns(source, ARRAY(SELECT value_sql FROM unnest(source.features))) END;
    row_array text;
BEGIN
    from_sql := CASE WHEN @extschema@._is_plain(source)
        THEN format('(SELECT %s FROM %s t)', @extschema@._commas(columns), source.from_sql)
        ELSE @extschema@._fenced(columns, source.from_sql || ' t') END || ' r' || m.join_sql;
    terms := @extschema@._terms(source);
    IF fills IS NOT NULL THEN
        terms := @extschema@._filled_sql(terms, fills);
    END IF;
    IF m.is_ragged THEN
        terms := @extschema@._each('CASE WHEN %4$s <= ' || count_sql || ' THEN %1$s ELSE 0 END', terms);
    END IF;
    row_array := format('ARRAY[%s]', @extschema@._commas(terms));
    passed := @extschema@._numbered('r.c#', cardinality(carried)) || @extschema@._each('m.%s', m.carried) || format($sql$
        CASE WHEN %s THEN false
             WHEN pg_catalog.abs(%s) < 'Infinity' THEN true
             WHEN %s OPERATOR(pg_catalog.&&) '{Infinity, -Infinity}' THEN @extschema@._refuse_infinite_row(%3$s, %s, %L)
             ELSE false END AS ok$sql$,
        concat_ws(' OR ', CASE WHEN is_joined THEN 'm.k IS NULL' ELSE 'false' END, CASE WHEN source.is_array THEN
            @extschema@._checked_array_sql(source, 'r.x', CASE WHEN is_joined THEN count_sql ELSE source.width::text END)
            || ' IS NULL' END),
        @extschema@._sum_sql(terms), row_array, @extschema@._literal(@extschema@._names(source.features)), source.is_array);
END $$;

-- carried are expressions over the source t, which come out as r.c1, r.c2, ...
CREATE OR REPLACE FUNCTION @extschema@._project_sql(
    model @extschema@._models, m @extschema@._model_sql, source @extschema@._source, carried text[],
    with_residuals boolean) RETURNS @extschema@._projection
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    level record;
    p @extschema@._projection;
BEGIN
    source.width := m.width;
    level := @extschema@._input_sql(m, source, carried, 'm.width',
        CASE WHEN model.options ->> 'missing' = 'mean' THEN m.means END);
    level := @extschema@._add_level(m, 'z', @extschema@._each(
            @extschema@._flush_sql(CASE WHEN m.scales IS NULL THEN '%s%s' ELSE '(%s%s) / %s' END),
            level.terms, m.centers, m.scales),
        m.width, level.from_sql, level.passed);
    p.standardized := level.terms;
    p.scores := @extschema@._product_sql(m, p.standardized, false);
    IF with_residuals OR m.is_looped THEN
        level := @extschema@._add_level(m, 's', p.scores, m.k, level.from_sql, level.passed);
        p.scores := level.terms;
    END IF;
    IF with_residuals THEN
        p.residuals := @extschema@._product_sql(m, p.scores, true);
        IF m.is_looped THEN
            level := @extschema@._add_level(m, 'y', p.residuals, m.width, level.from_sql, level.passed);
            p.residuals := level.terms;
        END IF;
        level := @extschema@._add_level(m, 'e', @extschema@._each(@extschema@._flush_sql('%s - %s'), p.standardized, p.residuals),
            m.width, level.from_sql, level.passed);
        p.residuals := level.terms;
    END IF;
    p.from_sql := level.from_sql;
    RETURN p;
END $$;

-- The terms as one array, cut to the length that count_sql gives for the row's group.
CREATE OR REPLACE FUNCTION @extschema@._array_sql(m @extschema@._model_sql, terms text[], count_sql text) RETURNS text
LANGUAGE sql STABLE
RETURN format(CASE WHEN (m).is_ragged THEN 'CASE WHEN r.ok THEN (ARRAY[%s])[:%s] END'
                   ELSE 'CASE WHEN r.ok THEN ARRAY[%s] END' END, @extschema@._commas(terms), count_sql);
