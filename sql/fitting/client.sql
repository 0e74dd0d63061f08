-- What the pipeline hands to a client, and takes back from it.

-- As array_send, which keeps a kilobyte for each field of each record until it returns. With many groups that is ten
-- times the data.
CREATE OR REPLACE FUNCTION madpca._send_moments(moments madpca._moments[]) RETURNS bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        -- One dimension, no NULLs, the type, the length and the first subscript.
        SELECT int4send(1) || int4send(0) || oidsend(pg_typeof(moments[1])) || int4send(cardinality(moments))
            || int4send(1) || coalesce(string_agg(int4send(length(sent)) || sent, ''), '')
        FROM (SELECT record_send(unnest(moments))) AS r(sent));
END $$;

CREATE OR REPLACE FUNCTION madpca._client_solves(job madpca._job, solver madpca._solver) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (job).has_client AND (NOT (solver).is_wide OR (job).plan.kernel.in_client);

CREATE OR REPLACE FUNCTION madpca._client_reads(job madpca._job, solver madpca._solver) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN madpca._client_solves(job, solver) AND ((solver).summarizes OR (job).plan.kernel.in_client);

-- A client that does not read only learns how long it will wait.
CREATE OR REPLACE FUNCTION madpca._reading_turn(job madpca._job, solver madpca._solver, OUT turn madpca._turn)
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    brief jsonb := '{"do": "wait"}';
BEGIN
    IF madpca._client_reads(job, solver) THEN
        EXECUTE format('SELECT %s($1)', solver.brief) INTO brief USING job.plan;
    END IF;
    turn.work := jsonb_build_object('do', 'read', 'worker', solver.worker, 'seconds', coalesce((job).plan.seconds, 0),
        'layout', madpca._layout(job.plan), 'stores', job.stores) || brief;
    turn.job := record_send(job);
END $$;

-- Reads and shows a job of the function moments, which has nothing to solve. The last three are as for _advance.
CREATE OR REPLACE FUNCTION madpca._show_moments(job madpca._job, keys text[], widths integer[], numbers float8[])
RETURNS TABLE (group_key jsonb, features text[], n float8, rows_dropped bigint,
               mean float8[], std_dev float8[], covariance float8[], correlation float8[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' AS $$
DECLARE
    plan CONSTANT madpca._plan := job.plan;
    moments CONSTANT madpca._moments[] := CASE WHEN (plan).kernel.in_client
        THEN madpca._moments_from_vectors(plan, keys, widths, numbers, false) ELSE madpca._compute_moments(plan) END;
    names CONSTANT text[] := madpca._source_features(plan.source);
    bits CONSTANT integer[] := madpca._column_bits(plan.source);
    reasons CONSTANT text[] := ARRAY(SELECT madpca._too_few_rows(m, plan.options) FROM unnest(moments) AS m);
BEGIN
    PERFORM madpca._report_skipped((plan).source.name, moments, reasons);
    RETURN QUERY
    SELECT m.group_key, names[:coalesce(cardinality(m.anchor), cardinality(names))], m.n, m.rows_dropped, m.anchor,
        x.std_dev, x.covariance, x.correlation
    FROM unnest(moments) AS m, madpca._matrices(
        m, CASE WHEN madpca._too_few_rows(m, plan.options) IS NULL THEN (plan).options.ddof END, bits) AS x;
END $$;
