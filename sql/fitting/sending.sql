-- Values in binary, for the client to hand back. PostgreSQL's own functions keep a kilobyte for each field of each
-- record until they return, which with many groups is ten times the data.

-- As array_send.
CREATE OR REPLACE FUNCTION madpca._send_moments(moments madpca._moments[]) RETURNS bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        -- One dimension, no NULLs, the type, the length and the first subscript.
        SELECT int4send(1) || int4send(0) || oidsend(pg_typeof(moments[1])) || int4send(cardinality(moments))
            || int4send(1) || coalesce(string_agg(int4send(length(sent)) || sent, ''), '')
        FROM (SELECT record_send(unnest(moments))) AS r(sent));
END $$;

-- As record_send.
CREATE OR REPLACE FUNCTION madpca._send_job(job madpca._job) RETURNS bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model CONSTANT bytea := record_send(job.model);
    moments CONSTANT bytea := madpca._send_moments(job.moments);
BEGIN
    RETURN int4send(3) || oidsend(pg_typeof(job.model)) || int4send(length(model)) || model
        || oidsend(pg_typeof(job.moments)) || int4send(length(moments)) || moments
        || (oidsend(pg_typeof(job.replace)) || int4send(1) || boolsend(job.replace IS TRUE));
END $$;
