-- The functions that fill a column of the source.

-- A procedure with a SET clause could not commit, so this one qualifies every name instead.
CREATE OR REPLACE PROCEDURE madpca.apply_in_place(
    model text, source text, column_name text, layout text DEFAULT NULL, trigger boolean DEFAULT false,
    overwrite boolean DEFAULT false, batch_rows integer DEFAULT 10000, INOUT rows_written bigint DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    caller_path CONSTANT pg_catalog.text := madpca._caller_path();
    batch record;
BEGIN
    rows_written := 0;
    FOR batch IN
        SELECT * FROM madpca._start_filling(
            model, source, column_name, caller_path, layout, trigger, overwrite, batch_rows)
    LOOP
        IF batch_rows IS NOT NULL THEN
            COMMIT;
            PERFORM @await_upgrade@;
        END IF;
        rows_written := rows_written OPERATOR(pg_catalog.+)
            madpca._fill_batch(model, batch.relation, column_name, caller_path, batch.part, batch.pages, batch.is_rest);
    END LOOP;
END $$;
COMMENT ON PROCEDURE madpca.apply_in_place IS
    'Fills a column of the source with scores, committing each batch; call it again to resume. '
    'Inside a transaction, set batch_rows to NULL.';

CREATE OR REPLACE FUNCTION madpca.filled_columns()
RETURNS TABLE (model text, source regclass, column_name text, has_trigger boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link record;
BEGIN
    FOR link IN SELECT l.*, madpca._link_text(l) AS label, madpca._is_guarded(l) AS is_guarded
                FROM madpca._all_links() l
    LOOP
        IF link.is_guarded OR link.computes AND link.digest IS NULL THEN  -- the trigger of version 0.1.0 still works
            RETURN QUERY SELECT link.model, link.relation, link.column_name, link.computes;
        ELSE
            RAISE WARNING USING HINT = 'Call apply_in_place again, or let go of it with release_column.',
                MESSAGE = format('%s is no longer kept current by model "%s": its triggers are missing or were disabled',
                    link.label, link.model);
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION madpca.filled_columns IS 'The columns that apply_in_place filled, each with its model.';

CREATE OR REPLACE FUNCTION madpca.release_column(source text, column_name text) RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    PERFORM madpca._release(madpca._find_relation(source, madpca._caller_path()), column_name);
END $$;
COMMENT ON FUNCTION madpca.release_column IS
    'Cuts a filled column loose from its model, and drops its triggers. The values stay.';
