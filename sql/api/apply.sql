-- The functions that write scores, or turn them back into values.

-- Not in PL/pgSQL, where its argument diagnostics would hide the keyword.
CREATE OR REPLACE FUNCTION madpca.apply(
    model text, source text, output text, keep text[] DEFAULT NULL, n_components integer DEFAULT NULL,
    layout text DEFAULT NULL, diagnostics boolean DEFAULT false, alpha float8 DEFAULT 0.01,
    as_view boolean DEFAULT false, replace boolean DEFAULT false) RETURNS bigint
LANGUAGE sql VOLATILE SET extra_float_digits = 3 AS $$
    SELECT madpca._apply(model, source, output, madpca._caller_path(), pg_catalog.jsonb_build_object(
        'keep', keep, 'n_components', n_components, 'layout', layout, 'diagnostics', diagnostics, 'alpha', alpha),
        as_view, replace)
$$;
COMMENT ON FUNCTION madpca.apply IS
    'Writes the scores of every row of a table or view to a new table, and returns their number; or makes a view.';

CREATE OR REPLACE FUNCTION madpca.inverse(
    model text, source text, output text, keep text[] DEFAULT NULL, replace boolean DEFAULT false) RETURNS bigint
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN madpca._inverse(model, source, output, madpca._caller_path(), keep, replace);
END $$;
COMMENT ON FUNCTION madpca.inverse IS
    'Turns the scores in a table back into the model''s columns and units, and returns the rows written.';
