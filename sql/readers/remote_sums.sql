-- Moments from aggregates that postgres_fdw can send: built-in functions over one table, with no subquery.
-- That rules out chunks, and one long sum of floats loses a digit for each tenfold of rows. So products are
-- scaled to 62 bits and added as integers, which PostgreSQL does exactly.

-- Each feature of a row t. An array is subscripted before it is cast, because array casts are not sent.
CREATE OR REPLACE FUNCTION madpca._remote_terms(source madpca._source) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT CASE WHEN (source).is_array THEN format('t.%I[%s]::double precision', (source).features[1].name, j)
                ELSE (source).features[j].value_sql END
    FROM generate_series(1, (source).width) AS j);

-- One SELECT per table. A sample goes by the rows' addresses, as it does in a local table.
CREATE OR REPLACE FUNCTION madpca._remote_sql(
    plan madpca._plan, tables oid[], select_list text, condition text, group_by text DEFAULT '') RETURNS text
LANGUAGE sql STABLE
RETURN (
    SELECT string_agg(format('SELECT %s FROM ONLY %s t WHERE %s%s', select_list, madpca._qualified(relation),
        concat_ws(' AND ', condition, (plan).source.weight.value_sql || ' IS DISTINCT FROM 0',
            CASE WHEN (plan).options.sample < 1 THEN madpca._chance_sql(format(
                'pg_catalog.hashtidextended(t.ctid, %L)', madpca._seed_for((plan).options.seed, relation)),
                (plan).options.sample) END),
        group_by), ' UNION ALL ')
    FROM unnest(tables) AS relation);

-- Takes named lists of aggregates, and gives the lists of their totals over the tables under the same names.
-- The tables of one statement run at once if their servers are async_capable.
-- Statements are kept short, since planning one takes the square of its aggregates.
-- With rows this dear, the planner sends every aggregate that it can, whatever its estimates. And it must not
-- skip a foreign partition for its bounds, which nothing enforces on the remote server.
CREATE OR REPLACE FUNCTION madpca._remote_totals(rows madpca._remote_rows, asked jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET cpu_tuple_cost = 1e4
SET constraint_exclusion = off SET extra_float_digits = 3 AS $$
DECLARE
    per_statement CONSTANT integer := 300;
    names text[];
    aggregates text[];
    totals float8[] := '{}';
BEGIN
    SELECT array_agg(key), array_agg(item) INTO names, aggregates
    FROM jsonb_each(asked), jsonb_array_elements_text(value) AS item;
    FOR start IN 1 .. cardinality(aggregates) BY per_statement LOOP
        totals := totals || ARRAY(
            SELECT coalesce(sum(x), 0)
            FROM madpca._query((rows).plan.source.caller_path, madpca._remote_sql(rows.plan, rows.tables,
                    format('ARRAY[%s]::double precision[]',
                        madpca._commas(aggregates[start : start + per_statement - 1])),
                    rows.condition), workers => 0) AS q(result float8[]),
                unnest(result) WITH ORDINALITY AS cell(x, i)
            GROUP BY i ORDER BY i);
    END LOOP;
    RETURN (SELECT jsonb_object_agg(name, list) FROM (
        SELECT name, array_agg(total ORDER BY i) AS list
        FROM unnest(names, totals) WITH ORDINALITY AS t(name, total, i) GROUP BY name) AS lists);
END $$;

CREATE OR REPLACE FUNCTION madpca._remote_weight_sql(source madpca._source, unit float8) RETURNS text
LANGUAGE sql STABLE
-- In units of the largest weight, and zero below 1e-90 of it, so that no product underflows.
RETURN '(' || (source).weight.value_sql || ' / ' || (madpca._floats_sql(ARRAY[unit]))[1]
    || ' + ''1e-74''::double precision - ''1e-74''::double precision)';

-- A power of two near the largest weight; NULL without weights.
CREATE OR REPLACE FUNCTION madpca._remote_weight_unit(rows madpca._remote_rows) RETURNS float8
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    weight CONSTANT madpca._feature := (rows).plan.source.weight;
    weights record;
BEGIN
    IF weight.name IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT largest[1], negative[1] INTO weights FROM jsonb_to_record(madpca._remote_totals(rows, jsonb_build_object(
        'largest', ARRAY[format('pg_catalog.max(%1$s) FILTER (WHERE %1$s < ''Infinity'')', weight.value_sql)],
        'negative', ARRAY[format('pg_catalog.min(%1$s) FILTER (WHERE %1$s < 0)', weight.value_sql)]
    ))) AS t(largest float8[], negative float8[]);
    IF weights.negative < 0 THEN
        PERFORM madpca._refuse_weight(weights.negative, weight.name);
    END IF;
    RETURN 2 * madpca._unit_near(weights.largest);
END $$;

-- Moves an anchor for each term towards its mean over the finite values, until some lie on either side of it.
-- reach bounds each deviation from the anchor, times the root of its weight.
CREATE OR REPLACE FUNCTION madpca._remote_survey(
    rows madpca._remote_rows, terms text[], weight_unit float8,
    OUT anchor float8[], OUT shift float8[], OUT weights float8[], OUT reach float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_passes CONSTANT integer := 6;
    width CONSTANT integer := cardinality(terms);
    weight CONSTANT text := madpca._remote_weight_sql((rows).plan.source, weight_unit);
    mean float8[] := array_fill(0::float8, ARRAY[width]);
    deviations text[];
    sums float8[];
    distances float8[];
    is_near boolean;
BEGIN
    shift := mean;
    FOR pass IN 1 .. most_passes LOOP
        anchor := mean;
        deviations := madpca._each(CASE WHEN weight IS NULL THEN '(%s - %s)' ELSE madpca._flush_sql('%s - %s') END,
            terms, madpca._floats_sql(anchor));
        SELECT * INTO weights, sums, distances, reach FROM jsonb_to_record(madpca._remote_totals(rows, (
            SELECT jsonb_build_object(
                'weights', array_agg(coalesce('pg_catalog.sum(' || weight || ')', 'pg_catalog.count(*)') || finite),
                'sums', array_agg(concat('pg_catalog.sum(', d, ' * ' || weight, ')', finite)),
                'distances', array_agg(concat('pg_catalog.sum(pg_catalog.abs(', d, ')', ' * ' || weight, ')', finite)),
                'reach', array_agg(concat(
                    'pg_catalog.max(pg_catalog.abs(', d, ')', ' * pg_catalog.sqrt(' || weight || ')', ')', finite)))
            FROM unnest(deviations, madpca._each(' FILTER (WHERE pg_catalog.abs(%s) < ''Infinity'')', terms))
                AS t(d, finite)))) AS t(weights float8[], sums float8[], distances float8[], reach float8[]);
        is_near := true;
        FOR j IN 1 .. width LOOP
            CONTINUE WHEN weights[j] = 0;
            shift[j] := madpca._over(sums[j], weights[j]);
            mean[j] := anchor[j] + shift[j];
            -- Either test puts the anchor within a few standard deviations of the mean.
            is_near := is_near AND (mean[j] = anchor[j] OR abs(sums[j]) <= 0.9 * distances[j]);
        END LOOP;
        EXIT WHEN is_near;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION madpca._remote_means(rows madpca._remote_rows) RETURNS madpca._means
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    weight_unit CONSTANT float8 := madpca._remote_weight_unit(rows);
    survey record;
BEGIN
    rows.condition := concat(rows.condition, ' AND ' || (rows).plan.source.weight.value_sql || ' < ''Infinity''');
    survey := madpca._remote_survey(rows, madpca._remote_terms((rows).plan.source), weight_unit);
    RETURN madpca._corrected_means(rows.group_key, survey.anchor, survey.shift,
        ARRAY(SELECT w * coalesce(weight_unit, 1) FROM unnest(survey.weights) AS w));
END $$;

-- The moments of rows that are all complete.
CREATE OR REPLACE FUNCTION madpca._remote_products(
    rows madpca._remote_rows, terms text[], rows_used bigint, weight_unit float8) RETURNS madpca._moments
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    survey CONSTANT record := madpca._remote_survey(rows, terms, weight_unit);
    weight CONSTANT text := madpca._remote_weight_sql((rows).plan.source, weight_unit) || ' * ';
    -- Deviations come to at most 2^31 of these units. The factor one makes plain sums products too.
    one CONSTANT float8 := 2 ^ 31;
    units CONSTANT float8[] := ARRAY(SELECT madpca._unit_near(r) / 2 ^ 30 FROM unnest(survey.reach) AS r);
    factors CONSTANT text[] := madpca._floats_sql(ARRAY[one]) || ARRAY(
        -- A difference from a number that is not tiny is either zero or large enough to square.
        SELECT format(CASE WHEN abs(anchor) > 1e-30 * unit THEN '((%s - %s) * %s)'
            ELSE '((%s - %s) * %s + 1e-30 - 1e-30)' END,
                      VARIADIC term || madpca._floats_sql(ARRAY[anchor, 1 / unit]))
        FROM unnest(terms, survey.anchor, units) AS f(term, anchor, unit));
    totals CONSTANT jsonb := madpca._remote_totals(rows, (
        SELECT jsonb_object_agg(name, list) FROM (
            SELECT CASE WHEN i = 1 THEN 'n' WHEN j = 1 THEN 'sums' ELSE 'products' END AS name,
                array_agg(format('pg_catalog.sum((%s%s * %s)::bigint)', weight, a, b) ORDER BY i, j) AS list
            FROM unnest(factors) WITH ORDINALITY AS a(a, i) JOIN unnest(factors) WITH ORDINALITY AS b(b, j) ON j <= i
            GROUP BY 1) AS lists));
BEGIN
    RETURN madpca._moments_from_sums(rows.group_key, n[1] * factor / (one * one), rows_used, NULL, survey.anchor, units,
        ARRAY(SELECT unnest(sums) * factor / one), ARRAY(SELECT unnest(products) * factor))
    FROM jsonb_to_record(totals) AS t(n float8[], sums float8[], products float8[]), coalesce(weight_unit, 1) AS factor;
END $$;

-- With fill, gaps take those means. The terms are then deviations from its centers, as in _rows_sql.
CREATE OR REPLACE FUNCTION madpca._remote_moments(rows madpca._remote_rows, fill madpca._group_values)
RETURNS madpca._moments
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT madpca._source := (rows).plan.source;
    weight_unit CONSTANT float8 := madpca._remote_weight_unit(rows);
    terms CONSTANT text[] := madpca._each(
        CASE WHEN fill IS NULL THEN '%s' ELSE 'CASE WHEN %1$s <> ''NaN'' THEN %1$s - %2$s ELSE %3$s END' END,
        madpca._remote_terms(source), madpca._floats_sql(fill.center), madpca._floats_sql(fill.residual));
    checked CONSTANT text[] := array_remove(terms || (source.weight).value_sql, NULL);
    is_complete CONSTANT text := format('pg_catalog.abs(%s) < ''Infinity''', madpca._sum_sql(checked));
    counts CONSTANT jsonb := madpca._remote_totals(rows, jsonb_build_object('all', ARRAY['pg_catalog.count(*)'],
        'complete', ARRAY[format('pg_catalog.count(*) FILTER (WHERE %s)', is_complete)]));
    rows_used CONSTANT bigint := (counts -> 'complete' -> 0)::bigint;
    complete madpca._remote_rows := rows;
    m madpca._moments := madpca._moments_from_sums(rows.group_key, 0, 0, NULL, NULL, NULL, NULL, NULL);
BEGIN
    IF rows_used > 0 THEN
        complete.condition := rows.condition || ' AND ' || is_complete;
        m := madpca._remote_products(complete, terms, rows_used, weight_unit);
    END IF;
    IF fill.center IS NOT NULL THEN
        m.shift := ARRAY(SELECT a + b FROM unnest(m.anchor, m.shift) AS u(a, b));
        m.anchor := fill.center;
    END IF;
    m.rows_dropped := (counts -> 'all' -> 0)::bigint - rows_used;
    IF m.rows_dropped > 0 THEN
        m.gaps := ARRAY(
            SELECT CASE WHEN infinities > 0 THEN 'Infinity' ELSE gaps END
            FROM jsonb_to_record(madpca._remote_totals(rows, jsonb_build_object(
                'absent', madpca._each('pg_catalog.count(*) FILTER (WHERE %1$s IS NULL OR %1$s = ''NaN'')', checked),
                'infinite', madpca._each(
                    'pg_catalog.count(*) FILTER (WHERE pg_catalog.abs(%s) = ''Infinity'')', checked)
            ))) AS t(absent float8[], infinite float8[]), unnest(absent, infinite) AS u(gaps, infinities));
    END IF;
    RETURN m;
END $$;
