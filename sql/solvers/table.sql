-- The solvers, in the order in which auto considers them. types.sql describes the fields.

CREATE OR REPLACE FUNCTION madpca._solvers() RETURNS SETOF madpca._solver
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY VALUES  -- name, stored_as, worker, is_variant, is_wide, summarizes, iterates; then the functions
    ('covariance', 'covariance', 'Covariance', false, false, false, false,
        'madpca._assess_covariance'::regproc, 'madpca._prepare_covariance'::regproc, 'madpca._read_covariance'::regproc,
        'madpca._solve_covariance'::regproc, 'madpca._brief_covariance'::regproc, 'madpca._pose_problems'::regproc),
    ('folded', 'covariance', 'Folded', true, false, true, false,
        'madpca._assess_covariance'::regproc, 'madpca._prepare_covariance'::regproc, 'madpca._read_folded'::regproc,
        'madpca._solve_folded'::regproc, 'madpca._brief_folded'::regproc, 'madpca._pose_recipes'::regproc),
    ('svd', 'svd', 'Svd', true, false, false, false,
        'madpca._assess_covariance'::regproc, 'madpca._prepare_covariance'::regproc, 'madpca._read_covariance'::regproc,
        'madpca._solve_covariance'::regproc, 'madpca._brief_covariance'::regproc, 'madpca._pose_recipes'::regproc),
    ('gram', 'gram', 'Gram', false, true, true, false,
        'madpca._assess_gram'::regproc, 'madpca._with_wide_method'::regproc, 'madpca._read_gram'::regproc,
        'madpca._solve_gram'::regproc, 'madpca._brief_gram'::regproc, 'madpca._pose_recipes'::regproc),
    ('randomized', 'randomized', 'Randomized', false, true, true, true,
        'madpca._assess_randomized'::regproc, 'madpca._with_wide_method'::regproc, 'madpca._read_randomized'::regproc,
        'madpca._solve_randomized'::regproc, 'madpca._brief_randomized'::regproc, 'madpca._pose_recipes'::regproc);
END $$;
