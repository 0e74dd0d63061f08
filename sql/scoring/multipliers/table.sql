-- The ways to multiply. The first that suits a request is taken. The type _multiplier says what each field means.

CREATE OR REPLACE FUNCTION madpca._multipliers(s madpca._scorer, fit madpca._fits) RETURNS SETOF madpca._multiplier
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    products CONSTANT bigint := s.k::bigint * s.width;
    is_grouped CONSTANT boolean := (s.source).groups <> '{}';
    has_gaps CONSTANT boolean := (s.model).options @> '{"missing": "mean"}';
    is_single CONSTANT boolean := NOT is_grouped AND (s.source).features[1].layout = 'vector'
        AND madpca._suits_single(s.model, fit) AND (NOT s.is_view OR madpca._has_weights(fit.model));
BEGIN
    RETURN QUERY VALUES
        ('pgvector_view', is_single AND s.is_view AND s.task = 'scores',
            'arrays', true, false, 'madpca._vector_deviations'::regproc, 'madpca._live_vector_product'::regproc),
        ('pgvector_terms_view', is_single AND s.is_view,
            'arrays', true, false, 'madpca._column_deviations'::regproc, 'madpca._live_terms_product'::regproc),
        ('pgvector', is_single AND s.task = 'scores' AND NOT has_gaps,
            'constants', true, false, 'madpca._vector_deviations'::regproc, 'madpca._vector_product'::regproc),
        ('pgvector_terms', is_single,
            'constants', true, false, 'madpca._constant_deviations'::regproc, 'madpca._terms_product'::regproc),
        ('loop', products > 120000 OR s.width > madpca._most_listed(),
            'arrays', false, true, 'madpca._joined_deviations'::regproc, 'madpca._looped_product'::regproc),
        ('join', is_grouped OR s.is_view AND s.width > 1500,
            'arrays', false, false, 'madpca._joined_deviations'::regproc, 'madpca._joined_product'::regproc),
        ('constants', NOT s.is_view,
            'constants', false, false, 'madpca._constant_deviations'::regproc, 'madpca._constant_product'::regproc),
        ('folded', s.task = 'scores' AND NOT has_gaps AND s.width <= madpca._most_in_columns() AND products <= 3000,
            'folded', false, false, 'madpca._folded_deviations'::regproc, 'madpca._folded_product'::regproc),
        ('columns', true,
            'arrays', false, false, 'madpca._column_deviations'::regproc, 'madpca._column_product'::regproc);
END $$;
