-- The solvers, in the order in which auto considers them. types.sql describes the fields.

CREATE OR REPLACE FUNCTION madpca._solvers() RETURNS SETOF madpca._solver
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY VALUES  -- name, stored_as, is_variant, is_wide, summarizes, iterates; then the functions
    ('covariance', 'covariance', false, false, false, false,
        'madpca._assess_covariance'::regproc, 'madpca._prepare_covariance'::regproc, 'madpca._read_covariance'::regproc,
        'madpca._solve_covariance'::regproc, 'madpca._brief_covariance'::regproc, 'madpca._pose_problems'::regproc),
    ('folded', 'covariance', true, false, true, false,
        'madpca._assess_covariance'::regproc, 'madpca._prepare_covariance'::regproc, 'madpca._read_folded'::regproc,
        'madpca._solve_folded'::regproc, 'madpca._brief_folded'::regproc, 'madpca._pose_recipes'::regproc),
    ('svd', 'svd', true, false, false, false,
        'madpca._assess_covariance'::regproc, 'madpca._prepare_covariance'::regproc, 'madpca._read_covariance'::regproc,
        'madpca._solve_covariance'::regproc, 'madpca._brief_covariance'::regproc, 'madpca._pose_recipes'::regproc),
    ('gram', 'gram', false, true, true, false,
        'madpca._assess_gram'::regproc, 'madpca._with_wide_method'::regproc, 'madpca._read_gram'::regproc,
        'madpca._solve_gram'::regproc, 'madpca._brief_gram'::regproc, 'madpca._pose_recipes'::regproc),
    ('randomized', 'randomized', false, true, true, true,
        'madpca._assess_randomized'::regproc, 'madpca._with_wide_method'::regproc, 'madpca._read_randomized'::regproc,
        'madpca._solve_randomized'::regproc, 'madpca._brief_randomized'::regproc, 'madpca._pose_recipes'::regproc);
END $$;
