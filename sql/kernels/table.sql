-- The kernels, as they stand for one plan. A method uses the first of its kernels that suits the plan.
-- The type _kernel says what each field means. Times are for one core, fitted to benchmarks/ on float8 columns.

CREATE OR REPLACE FUNCTION madpca._kernels(plan madpca._plan) RETURNS SETOF madpca._kernel
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width CONSTANT float8 := (plan).source.width;
    has_cube CONSTANT boolean := madpca._extension_schema('cube') IS NOT NULL;
    -- pgvector has had subvector and l2_normalize since 0.7.
    has_vector CONSTANT boolean := to_regproc(madpca._extension_schema('vector') || '.vector_concat') IS NOT NULL;
    has_numpy CONSTANT boolean := madpca._has_numpy();
    is_plain_vector CONSTANT boolean := (plan).source.features[1].layout = 'vector' AND (plan).options.weights IS NULL;
    get_cube CONSTANT text := CASE WHEN NOT has_cube THEN concat(
        CASE WHEN has_vector THEN 'It takes only pgvector columns so far. ' END,
        'Run CREATE EXTENSION cube, as a role with CREATE on the database.') END;
    get_numpy CONSTANT text := CASE WHEN NOT has_numpy
        THEN 'With PL/Python and NumPy on the server, run "madpca install --plpython" as a superuser.' END;
    -- Small enough for the CPU's cache, until copying the matrix costs more than that saves.
    cached_rows CONSTANT integer := greatest(floor(65536 / (width + 4)), 6 * width);
    merging CONSTANT float8 := 2e-7 * width ^ 2;
BEGIN
    RETURN QUERY SELECT * FROM unnest(ARRAY[
        -- name, method, write_sql, suits,
        --     is_installed, how_to_enable, chunk_form, chunk_rows, anchors, in_single, in_client,
        --     row_seconds, group_seconds, start_seconds, stripe_seconds
        -- Beyond this width one aggregate per pair is slow to plan, and no faster than tiles.
        ('pairwise', 'aggregates', 'madpca._pairwise_kernel'::regproc, width <= 56,
            true, NULL, 'stream', 8192, 'centers', false, false,
            1e-9 * (100 + 25 * width + 5.3 * width ^ 2), 3e-5 + merging, 0.03, 0.06),
        ('tiles', 'aggregates', 'madpca._tiles_kernel'::regproc, true,
            true, NULL, 'arrays', 3200, 'centers', false, false,
            1e-9 * (100 + 25 * width + 7.5 * width ^ 2), 3e-5 + merging, 0.03, 0.06),
        -- Each process gets one stripe. A wide triangle is slow to merge, and it overfills a worker's queue,
        -- where the worker would wait for as long as the leader found more stripes to read.
        ('inner_product', 'blocks', 'madpca._inner_product_kernel'::regproc,
            has_vector AND is_plain_vector AND madpca._allows_single(plan.options),
            has_vector, get_cube, 'arrays', 3200, 'own', true, false,
            1e-9 * (2000 + 60 * width + 0.06 * width ^ 2), 1e-3 + merging, 0.03, 'Infinity'),
        ('cube', 'blocks', 'madpca._cube_kernel'::regproc,
            has_cube OR (plan).options.method = 'blocks',  -- if asked for, it says what it lacks
            has_cube, get_cube, 'arrays', 3200, 'units', false, false,
            1e-9 * (150 + 70 * width + 2.2 * width ^ 2), 1e-3 + merging, 0.03, 0.06),
        ('numpy', 'numpy', 'madpca._numpy_kernel'::regproc, true,
            has_numpy, get_numpy, 'bytes', cached_rows, 'own', false, false,
            1e-9 * (50 + 10 * width + 0.015 * width ^ 2), 2e-4 + merging, 0.17, 0.008),
        ('client', 'client', 'madpca._packing_kernel'::regproc, true,
            true, 'It runs from Python and the command line, and reads the rows out.',
            'bytes', cached_rows, 'own', false, true,
            1e-9 * (80 + 20 * width + 0.015 * width ^ 2), 2e-4 + merging, 0.03, 0.06)
    ]::madpca._kernel[]);
END $$;
