-- apply: scores in a new table or view.

CREATE OR REPLACE FUNCTION madpca._apply(
    name text, source text, output text, caller_path text, given jsonb, as_view boolean, replace boolean)
RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation oid;
    stored record;
    built record;
BEGIN
    relation := madpca._find_relation(source, caller_path);
    IF as_view THEN
        PERFORM madpca._lock_model(name);
        PERFORM madpca._write_view_output(name,
            madpca._claim_model_output(name, output, caller_path, relation, replace), relation, caller_path, given);
        RETURN NULL;
    END IF;
    stored := madpca._read_model(name);
    built := madpca._scores_query(
        stored.model, stored.fits, relation, caller_path, given, fence => madpca._fence_for(relation));
    RETURN madpca._write_output(name, madpca._claim_model_output(name, output, caller_path, relation, replace),
        built.query, caller_path, stored.fits, built.first_score, relation);
@include short_errors@
END $$;
