-- How a query that projects rows reaches the model's numbers: as constants, or through a join with its groups.

-- Beyond this many expressions, planning them takes longer than a loop loses.
CREATE OR REPLACE FUNCTION madpca._most_listed() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 4096;

-- The model's size, and the form of query that suits it.
CREATE OR REPLACE FUNCTION madpca._sized_model_sql(
    fits madpca._fits[], n_components integer, carried_count integer, is_single boolean)
RETURNS madpca._model_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_spelled_out CONSTANT integer := 120000;
    m madpca._model_sql;
BEGIN
    SELECT max(cardinality(mean)), max(f.n_components),
        count(DISTINCT cardinality(mean)) > 1 OR count(DISTINCT f.n_components) > 1
    INTO m.width, m.k, m.is_ragged FROM unnest(fits) AS f;
    PERFORM madpca._check_option(n_components BETWEEN 1 AND m.k, 'n_components', n_components,
        format('from 1 to the model''s %s', m.k));
    m.k := coalesce(n_components, m.k);
    m.is_cut := m.is_ragged;
    m.vector_length := CASE WHEN NOT m.is_ragged THEN m.k END;
    m.single := CASE WHEN is_single THEN fits[1] END;
    m.is_looped := NOT is_single AND (m.k::bigint * m.width > most_spelled_out OR m.width > madpca._most_listed());
    m.as_arrays := m.is_looped OR carried_count + m.k + 2 * m.width > 1600;
    m.may_grow := false;
    m.is_folded := false;
    RETURN m;
END $$;

CREATE OR REPLACE FUNCTION madpca._is_single(model madpca._models, fit madpca._fits, source madpca._source)
RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN source.groups = '{}' AND source.features[1].layout = 'vector' AND madpca._suits_single(model, fit);
END $$;

CREATE OR REPLACE FUNCTION madpca._with_constants(m madpca._model_sql, options madpca._options, fit madpca._fits)
RETURNS madpca._model_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    m.join_sql := '';
    m.carried := '{}';
    m.means := madpca._floats_sql(fit.mean);
    m.centers := ARRAY(
        SELECT CASE WHEN options.center THEN concat(' - ', mean,
            CASE WHEN abs(residual) * 1e13 > std_dev THEN ' - ' || residual_sql END) ELSE '' END
        FROM unnest(m.means, fit.mean_residual, madpca._floats_sql(fit.mean_residual), fit.std_dev)
            AS u(mean, residual, residual_sql, std_dev));
    IF options.missing = 'mean' THEN
        m.fills_sql := 'true';
        m.gaps := CASE WHEN options.center THEN madpca._numbered('0', m.width) ELSE m.means END;
    END IF;
    m.scales := CASE WHEN options.scale THEN madpca._floats_sql(fit.scale) END;
    m.has_no_tiny := options.center
        AND (SELECT bool_and(abs(mean) > 1e-25 * greatest(scale, 1) AND std_dev > 1e-25 * greatest(scale, 1))
             FROM unnest(fit.mean, fit.scale, fit.std_dev) AS u(mean, scale, std_dev))
        AND NOT EXISTS (SELECT FROM unnest(fit.components) AS loading WHERE loading <> 0 AND abs(loading) < 1e-25);
    m.components := fit.components[:m.k];
    m.std_devs := madpca._floats_sql(madpca._roots(fit.eigenvalues[:m.k]));
    m.divisors := CASE WHEN options.whiten THEN m.std_devs END;
    RETURN m;
END $$;

-- A subquery with each group's numbers. fits_sql has the rows of _fits, and is_centered, is_whitened and fills.
-- An array that the options do not call for is NULL. Slicing fetches an array once, and not at each use.
CREATE OR REPLACE FUNCTION madpca._numbers_sql(m madpca._model_sql, fits_sql text, extras text[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k_sql CONSTANT text := CASE WHEN m.may_grow THEN 'f.n_components' ELSE format('least(f.n_components, %s)', m.k) END;
    std_devs_sql CONSTANT text := format('madpca._roots(f.eigenvalues[:%s])', k_sql);
BEGIN
    RETURN madpca._fenced(ARRAY[
        'f.group_key', 'f.fills', 'true AS always', 'pg_catalog.cardinality(f.mean) AS width', k_sql || ' AS k',
        'f.mean[:] AS mean', 'f.scale[:] AS scale',
        'CASE WHEN f.is_centered THEN f.mean[:] END AS center',
        'CASE WHEN f.is_centered THEN f.mean_residual[:] END AS residual',
        'CASE WHEN NOT f.is_centered THEN f.mean[:] END AS gap',
        format('madpca._padded(f.components[:%s], %s) AS components', k_sql, m.k),
        std_devs_sql || ' AS std_devs',
        format('CASE WHEN f.is_whitened THEN %s END AS divisors', std_devs_sql)] || extras, fits_sql || ' f');
END $$;

-- The query takes only the steps that the options call for.
CREATE OR REPLACE FUNCTION madpca._with_join(
    m madpca._model_sql, options madpca._options, source madpca._source, fits_sql text, extras text[])
RETURNS madpca._model_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    m.join_sql := format(' LEFT JOIN %s m ON %s',
        madpca._with_keys_sql(source, madpca._numbers_sql(m, fits_sql, extras)),
        madpca._same_group_sql(source, 'r', 'm'));
    m.carried := '{width, k, components, std_devs, divisors}'::text[]
        || ARRAY(SELECT substring(e FROM '[a-z0-9_]+$') FROM unnest(extras) e);
    m.means := madpca._numbered('m.mean[#]', m.width);
    m.centers := madpca._numbered(
        CASE WHEN options.center THEN ' - coalesce(m.center[#], 0) - coalesce(m.residual[#], 0)' ELSE '' END, m.width);
    IF options.missing = 'mean' THEN
        m.fills_sql := 'm.fills';
        m.gaps := madpca._numbered('m.gap[#], 0', m.width);
    END IF;
    m.scales := CASE WHEN options.scale THEN madpca._numbered('coalesce(m.scale[#], 1)', m.width) END;
    m.std_devs := madpca._numbered('r.std_devs[#]', m.k);
    m.divisors := CASE WHEN options.whiten THEN madpca._numbered('coalesce(r.divisors[#], 1)', m.k) END;
    RETURN m;
END $$;

-- For the model as it is now. fits_sql is a FROM item with the rows of fits.
-- extras are more columns for m, over such a row f.
CREATE OR REPLACE FUNCTION madpca._model_sql_for(
    model madpca._models, fits madpca._fits[], fits_sql text, source madpca._source,
    n_components integer, carried_count integer, extras text[] DEFAULT '{}') RETURNS madpca._model_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options CONSTANT madpca._options := jsonb_populate_record(NULL::madpca._options, model.options);
    m CONSTANT madpca._model_sql := madpca._sized_model_sql(
        fits, n_components, carried_count, madpca._is_single(model, fits[1], source));
BEGIN
    IF source.groups = '{}' AND NOT m.is_looped THEN
        RETURN madpca._with_constants(m, options, fits[1]);
    END IF;
    RETURN madpca._with_join(m, options, source,
        format('(SELECT f.*, %s AS is_centered, %s AS is_whitened, %s AS fills FROM %s f)', options.center::text,
            options.whiten::text, (options.missing IS NOT DISTINCT FROM 'mean')::text, fits_sql),
        extras);
END $$;
