-- inverse: the values that a table of scores stands for, in a new table.

-- The column scores, or else as many of pc1, pc2, ... as there are, up to k.
CREATE OR REPLACE FUNCTION madpca._scores_source(
    model madpca._models, relation oid, caller_path text, k integer)
RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present CONSTANT text[] := madpca._names(madpca._columns(relation));
    count CONSTANT integer := (
        SELECT coalesce(max(c), 0) FROM generate_series(1, k) AS c WHERE 'pc' || c = ANY (present));
    source madpca._source;
BEGIN
    IF count = 0 AND 'scores' <> ALL (present) THEN
        RAISE undefined_column USING HINT = 'Give inverse the output of apply.',
            MESSAGE = format('%s has neither a column "pc1" nor a column "scores"', relation::regclass);
    END IF;
    model.is_array := count = 0;
    model.columns := CASE WHEN model.is_array THEN '{scores}' ELSE madpca._numbered('pc#', count) END;
    model.options := model.options - 'kinds';
    source := madpca._source_for(model, relation, caller_path);
    source.width := least((coalesce(madpca._foreign_widths(source), madpca._widths(source)))[1], k);
    RETURN source;
END $$;

CREATE OR REPLACE FUNCTION madpca._inverse(
    name text, scores_name text, output text, caller_path text, keep text[], replace boolean) RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT record := madpca._read_model(name);
    model CONSTANT madpca._models := stored.model;
    source CONSTANT madpca._source := madpca._scores_source(
        model, madpca._find_relation(scores_name, caller_path), caller_path, (madpca._model_size(stored.fits)).k);
    kept CONSTANT text[] := madpca._kept_columns(source, keep, model.columns);
    s CONSTANT madpca._scorer := madpca._scorer_for(model, stored.fits, source, 'inverse', madpca._each('t.%I', kept),
        source.width, fence => madpca._fence_for(source.relation));
    mark CONSTANT jsonb := madpca._mark_of(source.relation);
BEGIN
    IF mark ->> 'basis' <> madpca._basis_of(name, stored.fits) THEN
        RAISE invalid_parameter_value USING HINT = 'Apply the model again. To invert these scores anyway, use a view of them.',
            MESSAGE = format('%s holds scores of %s', source.name, CASE WHEN mark ->> 'model' = name
                THEN format('model "%s" as it was before it changed', name)
                ELSE format('model "%s", not of "%s"', mark ->> 'model', name) END);
    END IF;
    RETURN madpca._write_output(name,
        madpca._claim_model_output(name, output, caller_path, source.relation, replace, model.columns),
        madpca._results_sql(madpca._scored(s), kept), caller_path, stored.fits, model.columns[1], source.relation);
END $$;
