-- The functions that read rows or moments and make a model.

CREATE OR REPLACE FUNCTION madpca.fit(
    model text, source text, features text[] DEFAULT NULL, exclude text[] DEFAULT NULL,
    n_components integer DEFAULT NULL, variance float8 DEFAULT NULL,
    center boolean DEFAULT true, scale boolean DEFAULT false, whiten boolean DEFAULT false, ddof integer DEFAULT 1,
    missing text DEFAULT NULL, group_by text[] DEFAULT NULL, weights text DEFAULT NULL,
    sample float8 DEFAULT NULL, seed bigint DEFAULT NULL, method text DEFAULT 'auto',
    memory_mb integer DEFAULT 1024, replace boolean DEFAULT false,
    solver text DEFAULT 'auto', extra_passes integer DEFAULT NULL, single_precision boolean DEFAULT NULL)
RETURNS SETOF madpca.variance
LANGUAGE plpgsql VOLATILE SET extra_float_digits = 3 AS $$
BEGIN
    RETURN QUERY SELECT * FROM madpca._run(madpca._start(
        'fit', model, source, madpca._caller_path(), pg_catalog.jsonb_build_object(
        'features', features, 'exclude', exclude, 'n_components', n_components, 'variance', variance,
        'center', center, 'scale', scale, 'whiten', whiten, 'ddof', ddof, 'missing', missing, 'group_by', group_by,
        'weights', weights, 'sample', sample, 'seed', seed, 'method', method, 'memory_mb', memory_mb,
        'solver', solver, 'extra_passes', extra_passes, 'single_precision', single_precision), replace));
END $$;
COMMENT ON FUNCTION madpca.fit IS
    'Finds the principal components of a table or view, stores them as a model, and returns its rows of variance.';

CREATE OR REPLACE FUNCTION madpca.update(
    model text, source text, method text DEFAULT 'auto', memory_mb integer DEFAULT 1024,
    single_precision boolean DEFAULT NULL)
RETURNS SETOF madpca.variance
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN QUERY SELECT * FROM madpca._run(madpca._start('update', model, source, madpca._caller_path(),
        pg_catalog.jsonb_build_object('method', method, 'memory_mb', memory_mb, 'single_precision', single_precision),
        replace => true));
END $$;
COMMENT ON FUNCTION madpca.update IS
    'Merges new rows into a model without reading the old ones. The result equals a fit on all the rows.';

CREATE OR REPLACE FUNCTION madpca.refit(
    model text, new_model text, n_components integer DEFAULT NULL, variance float8 DEFAULT NULL,
    center boolean DEFAULT NULL, scale boolean DEFAULT NULL, whiten boolean DEFAULT NULL, replace boolean DEFAULT false,
    single_precision boolean DEFAULT NULL)
RETURNS SETOF madpca.variance
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN QUERY SELECT * FROM madpca._run(madpca._start('refit', new_model, model, NULL, jsonb_build_object(
        'n_components', n_components, 'variance', variance, 'center', center, 'scale', scale, 'whiten', whiten,
        'single_precision', single_precision), replace));
END $$;
COMMENT ON FUNCTION madpca.refit IS
    'Makes a model from another one''s stored moments, with no scan. Options not given stay as they were.';

CREATE OR REPLACE FUNCTION madpca.moments(
    source text, features text[] DEFAULT NULL, exclude text[] DEFAULT NULL, ddof integer DEFAULT 1,
    missing text DEFAULT NULL, group_by text[] DEFAULT NULL, weights text DEFAULT NULL,
    sample float8 DEFAULT NULL, seed bigint DEFAULT NULL, method text DEFAULT 'auto', memory_mb integer DEFAULT 1024,
    single_precision boolean DEFAULT NULL)
RETURNS TABLE (group_key jsonb, features text[], n float8, rows_dropped bigint,
               mean float8[], std_dev float8[], covariance float8[], correlation float8[])
LANGUAGE sql VOLATILE SET extra_float_digits = 3 AS $$
    SELECT * FROM madpca._moments_of(source, madpca._caller_path(), pg_catalog.jsonb_build_object(
        'features', features, 'exclude', exclude, 'ddof', ddof, 'missing', missing, 'group_by', group_by,
        'weights', weights, 'sample', sample, 'seed', seed, 'method', method, 'memory_mb', memory_mb,
        'single_precision', single_precision))
$$;
COMMENT ON FUNCTION madpca.moments IS
    'Means, standard deviations, covariance and correlation of a table or view, a row per group. Writes nothing.';
