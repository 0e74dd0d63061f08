-- Chooses a plan's kernel from the table.

-- A kernel of the method, which must be installed. NULL for auto.
CREATE OR REPLACE FUNCTION madpca._asked_kernel(asked text, OUT kernel madpca._kernel)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kernels CONSTANT madpca._kernel[] := ARRAY(SELECT k FROM madpca._kernels(NULL) AS k);
    names CONSTANT text[] := 'auto'::text
        || ARRAY(SELECT method FROM unnest(kernels) WITH ORDINALITY GROUP BY method ORDER BY min(ordinality));
BEGIN
    PERFORM madpca._check_option(asked = ANY (names), 'method', asked,
        format('%s or %s', madpca._commas(trim_array(names, 1)), names[cardinality(names)]));
    kernel := (SELECT k FROM unnest(kernels) AS k WHERE method = asked ORDER BY is_installed DESC LIMIT 1);
    IF NOT kernel.is_installed THEN
        RAISE feature_not_supported USING HINT = kernel.how_to_enable,
            MESSAGE = format('method "%s" is not available in this installation', asked);
    END IF;
END $$;

-- The kernel that each method would use.
CREATE OR REPLACE FUNCTION madpca._candidates(plan madpca._plan) RETURNS SETOF madpca._kernel
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT (kernel).* FROM (
        SELECT DISTINCT ON (k.method) k AS kernel, row_number() OVER () AS place
        FROM madpca._kernels(plan) AS k WHERE k.suits ORDER BY k.method, place) AS firsts ORDER BY place;
END $$;

-- The plan with the kernel of a method. With auto, that is the fastest one that this server can run.
CREATE OR REPLACE FUNCTION madpca._with_kernel(plan madpca._plan, asked text) RETURNS madpca._plan
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    plan.kernel := (
        SELECT k FROM madpca._candidates(plan) AS k
        WHERE k.method = asked OR asked = 'auto' AND k.is_installed AND NOT k.in_client
        ORDER BY madpca._seconds(plan, k) LIMIT 1);
    -- A method that is installed only for vectors in single precision leaves double precision to plain SQL.
    IF NOT (plan).kernel.is_installed AND (plan).source.features[1].layout = 'vector'
        AND NOT madpca._allows_single(plan.options)
    THEN
        RETURN madpca._with_kernel(plan, 'aggregates');
    END IF;
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION madpca._report_long_run(plan madpca._plan) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    long_run_seconds CONSTANT float8 := 5;
    advice text;
BEGIN
    IF plan.seconds > long_run_seconds THEN
        SELECT string_agg(format('Method "%s" would take about %s s. %s', method, ceil(seconds), how_to_enable), E'\n')
        INTO advice FROM madpca._candidates(plan) AS k, madpca._seconds(plan, k) AS seconds
        WHERE seconds < plan.seconds / 1.5;
        RAISE NOTICE 'about % rows of % features will take about % s with method "%"',
            round(plan.rows), (plan).source.width, ceil(plan.seconds), (plan).kernel.method
            USING HINT = concat_ws(E'\n', madpca._if_offered(plan.options, 'method', advice),
                coalesce(madpca._if_offered(plan.options, 'sample', 'The option sample uses a part of the rows.'),
                    'A view can pick a part of the rows.'));
    END IF;
END $$;
