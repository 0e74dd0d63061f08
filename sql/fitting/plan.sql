-- Choosing the method, and refusing early what cannot work.

-- The source and its size, with no method yet.
CREATE OR REPLACE FUNCTION madpca._survey(source_name text, caller_path text, given jsonb)
RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options madpca._options := madpca._read_options(given);
    source madpca._source := madpca._describe(
        madpca._find_relation(source_name, caller_path), caller_path, options);
    plan madpca._plan;
BEGIN
    plan.rows := madpca._estimate_rows(source, '');
    plan.widths := coalesce(madpca._foreign_widths(source), madpca._widths(source));
    source.width := plan.widths[1];
    source := madpca._with_pages(source);
    plan.source := source;
    plan.options := options;
    plan.group_count := madpca._group_count(plan);
    IF options.sample < 1 THEN
        options.seed := coalesce(options.seed, (random() * 2147483647)::bigint);
        plan.options := options;
        plan.source := madpca._sampled(source, options.sample, options.seed);
        plan.rows := plan.rows * options.sample;
    END IF;
    RETURN plan;
END $$;

CREATE OR REPLACE FUNCTION madpca._make_plan(source_name text, caller_path text, given jsonb)
RETURNS madpca._plan
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN madpca._plan_moments(madpca._survey(source_name, caller_path, given));
END $$;

-- Apart from moments, because in PL/pgSQL an argument and a column cannot both be called features.
CREATE OR REPLACE FUNCTION madpca._moments_of(source text, caller_path text, given jsonb)
RETURNS TABLE (group_key jsonb, features text[], n float8, rows_dropped bigint,
               mean float8[], std_dev float8[], covariance float8[], correlation float8[])
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plan madpca._plan;
BEGIN
    plan := madpca._make_plan(source, caller_path, given || '{"called": "moments"}');
    RETURN QUERY SELECT * FROM madpca._show_moments(plan, madpca._compute_moments(plan));
@include short_errors@
END $$;
