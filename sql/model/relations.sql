-- The stored models, as relations to query. The slices [:] fetch a large array once, not at every use.

CREATE OR REPLACE VIEW madpca.models AS
SELECT m.model, f.group_key, m.source, f.n, f.rows_dropped, cardinality(f.mean) AS n_features, f.n_components,
    (m.options -> 'center')::boolean AS center, (m.options -> 'scale')::boolean AS scale,
    m.method, m.solver, m.created_at, m.updated_at,
    (m.options -> 'whiten')::boolean AS whiten, (m.options -> 'ddof')::integer AS ddof, f.total_variance, m.options,
    (m.options -> 'tolerance')::float8 AS tolerance
FROM madpca._models m JOIN madpca._fits f USING (model)
WHERE f.n_components > 0;
COMMENT ON VIEW madpca.models IS
    'A row per model and group. tolerance is the accuracy of its covariances, or of the solver randomized.';

CREATE OR REPLACE VIEW madpca.variance AS
SELECT f.model, f.group_key, e.component::integer, e.eigenvalue, sqrt(e.eigenvalue) AS std_dev,
    coalesce(least(madpca._over(e.eigenvalue, f.total_variance), 1), 0) AS proportion,
    coalesce(least(madpca._over(e.reached, f.total_variance), 1), 0) AS cumulative
FROM madpca._fits f,
    LATERAL (SELECT component, eigenvalue, sum(eigenvalue) OVER (ORDER BY component) AS reached
             FROM unnest(f.eigenvalues[:f.n_components]) WITH ORDINALITY AS u(eigenvalue, component)) AS e;
COMMENT ON VIEW madpca.variance IS 'A row per kept component. Proportions are shares of the total variance.';

CREATE OR REPLACE VIEW madpca.features AS
SELECT f.model, f.group_key, x.position::integer, x.feature,
    CASE WHEN (m.options -> 'center')::boolean THEN x.mean ELSE 0 END AS center, x.scale, x.mean, x.std_dev
FROM madpca._models m JOIN madpca._fits f USING (model),
    unnest(madpca._feature_names(m.columns, m.is_array, cardinality(f.mean)), f.scale, f.mean, f.std_dev)
        WITH ORDINALITY AS x(feature, scale, mean, std_dev, position)
WHERE f.n_components > 0;
COMMENT ON VIEW madpca.features IS 'A row per feature: what is subtracted from it, and what it is divided by.';

CREATE OR REPLACE VIEW madpca.loadings AS
SELECT f.model, f.group_key, e.component::integer, x.feature, x.loading,
    CASE WHEN x.diagonal > 0 THEN greatest(-1, least(1,
        madpca._times(x.loading, sqrt(e.eigenvalue) / sqrt(x.diagonal)))) END AS correlation,
    x.loading * x.loading AS contribution, x.position::integer
FROM madpca._models m JOIN madpca._fits f USING (model),
    LATERAL (SELECT f.components[:] AS components,
                 madpca._feature_names(m.columns, m.is_array, cardinality(f.mean)) AS names OFFSET 0) AS fetched,
    unnest(f.eigenvalues[:f.n_components]) WITH ORDINALITY AS e(eigenvalue, component),
    unnest(fetched.names, fetched.components[e.component : e.component], f.diagonal)
        WITH ORDINALITY AS x(feature, loading, diagonal, position);
COMMENT ON VIEW madpca.loadings IS
    'A row per component and feature: the unit eigenvector''s entry, the correlation with the scores, and the share.';
