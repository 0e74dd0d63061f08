-- Checks the moments that a scan gives, for missing values, extreme values and too few rows.

CREATE OR REPLACE FUNCTION madpca._source_features(source madpca._source) RETURNS text[]
LANGUAGE sql STABLE
RETURN madpca._feature_names(madpca._names((source).features), (source).is_array, (source).width);

CREATE OR REPLACE FUNCTION madpca._account_for_gaps(plan madpca._plan, moments madpca._moments[])
RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := plan.source;
    missing CONSTANT text := (plan).options.missing;
    names text[];
    gaps float8[];
    used bigint;
    dropped bigint;
    summary text;
BEGIN
    SELECT coalesce(sum(rows_used), 0), coalesce(sum(rows_dropped), 0) INTO used, dropped FROM unnest(moments);
    IF used + dropped = 0 THEN
        RAISE data_exception USING MESSAGE = format('%s %s', source.name, CASE
            WHEN (plan).options.sample < 1 THEN format('has no rows in a sample of %s', (plan).options.sample)
            WHEN (source.weight).name IS NOT NULL THEN 'is empty, or has no rows of positive weight'
            ELSE 'is empty: it has no rows' END);
    ELSIF dropped = 0 THEN
        RETURN;
    END IF;
    names := madpca._source_features(source) || (source.weight).name;
    gaps := ARRAY(SELECT sum(g.count) FROM unnest(moments) AS m, unnest(m.gaps) WITH ORDINALITY AS g(count, j)
                  GROUP BY j ORDER BY j);
    IF 'Infinity' = ANY (gaps) THEN
        PERFORM madpca._refuse_infinity(names[array_position(gaps, 'Infinity')]);
    END IF;
    summary := format('%s of %s rows of %s with missing values, most in %s',
        dropped, used + dropped, source.name, madpca._commas(ARRAY(
            SELECT format('"%s" (%s)', name, count) FROM unnest(names, gaps) WITH ORDINALITY AS g(name, count, i)
            WHERE count > 0 ORDER BY count DESC, i LIMIT 5)));
    IF used = 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'no complete rows: found ' || summary,
            HINT = coalesce(madpca._if_offered(plan.options, 'features', 'Leave out the columns that have no values.'),
                'Fill the columns that have no values, in a view.');
    ELSIF missing = 'error' OR dropped > used AND missing IS DISTINCT FROM 'drop' THEN
        RAISE null_value_not_allowed USING MESSAGE = 'found ' || summary,
            HINT = coalesce(madpca._if_offered(plan.options, 'missing',
                    'Leave those columns out, or set missing to drop (the rows) or mean (to fill the gaps).'),
                'Leave those rows out, or fill their gaps, in a view.');
    END IF;
    RAISE NOTICE 'dropped %', summary;
END $$;

-- Moves the mean into the anchor, leaving in shift only what rounding takes from it.
CREATE OR REPLACE FUNCTION madpca._settled(m madpca._moments, source madpca._source)
RETURNS madpca._moments
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mean float8[];
    residual float8[];
    squares float8;
BEGIN
    FOR j IN 1 .. CASE WHEN m.rows_used > 0 THEN cardinality(m.anchor) ELSE 0 END LOOP
        mean[j] := m.anchor[j] + m.shift[j];
        residual[j] := madpca._rounding_of_sum(m.anchor[j], m.shift[j]);
        squares := abs(m.products[CASE WHEN m.is_diagonal THEN j ELSE madpca._triangle(j, j) END]);
        IF squares >= 'Infinity' OR squares < 1e-305 * greatest(m.n, 1) AND abs(mean[j]) < 1e-152
            AND (squares > 0 OR mean[j] <> 0) THEN
            RAISE numeric_value_out_of_range USING HINT = 'Rescale it in a view, to between 1e-150 and 1e150.',
                MESSAGE = format('the values of column "%s" are too %s to square',
                    (madpca._source_features(source))[j], CASE WHEN squares > 1 THEN 'large' ELSE 'small' END);
        END IF;
    END LOOP;
    m.anchor := mean;
    m.shift := residual;
    RETURN m;
END $$;

-- Parts of the groups' moments, from any method, as one checked value per group.
CREATE OR REPLACE FUNCTION madpca._checked_moments(plan madpca._plan, moments madpca._moments[])
RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' AS $$
BEGIN
    PERFORM madpca._account_for_gaps(plan, moments);
    RETURN ARRAY(SELECT madpca._settled(m, plan.source) FROM unnest(moments) AS m);
END $$;

-- Why these moments give no covariance, or NULL if they do.
CREATE OR REPLACE FUNCTION madpca._too_few_rows(m madpca._moments, options madpca._options)
RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN (options).ddof > 0 AND (m).n < (m).rows_used THEN format(
        'its weights sum to %s in %s rows, so they are not counts and need ddof => 0', (m).n, (m).rows_used)
    WHEN greatest((m).n, (m).rows_used) < 2 THEN format(
        'it has only %s, and at least 2 rows are needed', madpca._counted((m).rows_used, 'complete row'))
    WHEN (m).n <= (options).ddof THEN format('its %s rows are not more than ddof, %s', (m).n, (options).ddof)
END;

-- reasons has, for each group, why it cannot be used, or NULL. It is an error if none can.
CREATE OR REPLACE FUNCTION madpca._report_skipped(
    source_name text, moments madpca._moments[], reasons text[]) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    skipped CONSTANT text[] := ARRAY(
        SELECT format('%s: %s', key, reason)
        FROM unnest(ARRAY(SELECT group_key FROM unnest(moments)), reasons) AS g(key, reason) WHERE reason IS NOT NULL);
BEGIN
    IF cardinality(skipped) = cardinality(moments) THEN
        RAISE data_exception USING MESSAGE = CASE WHEN moments[1].group_key = '{}'
            THEN format('cannot use %s: %s', source_name, reasons[1])
            ELSE format('every group of %s is too small, such as %s', source_name, skipped[1]) END;
    ELSIF skipped <> '{}' THEN
        RAISE NOTICE 'skipped % too small to use: %',
            madpca._counted(cardinality(skipped), 'group'), madpca._list(skipped, '');
    END IF;
END $$;
