-- apply_in_place: scores in a column of the source. The first step readies the column, and batches.sql fills it.

CREATE OR REPLACE FUNCTION madpca._refuse_to_fill(relation regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF row_security_active(relation) THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'cannot fill a column of %s: row-level security applies to role "%s"', relation, current_user),
            HINT = 'Use a role with BYPASSRLS, or the owner after ALTER TABLE ... NO FORCE ROW LEVEL SECURITY.';
    END IF;
    RAISE wrong_object_type USING HINT = 'Use apply, which writes a new table.', MESSAGE = format(
        'cannot fill a column of %s: it is not a local table that this role can read whole', relation);
END $$;

-- Adds the column, or checks that the one there can hold the model's scores.
CREATE OR REPLACE FUNCTION madpca._prepare_column(
    model madpca._models, source madpca._source, column_name text, asked_layout text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old CONSTANT madpca._feature :=
        (SELECT madpca._as_feature(c) FROM unnest(madpca._columns(source.relation)) c WHERE c.name = column_name);
    -- Empty where groups differ in it.
    length CONSTANT text := (
        SELECT CASE WHEN count(DISTINCT f.n_components) = 1 THEN format('(%s)', max(f.n_components)) ELSE '' END
        FROM madpca._fits f WHERE f.model = (_prepare_column.model).model AND f.n_components > 0);
    layout CONSTANT text := madpca._choose_layout(
        coalesce(asked_layout, CASE WHEN old.layout <> 'columns' THEN old.layout
            WHEN NOT source.is_array THEN 'array' END),
        source, 0, 0);
    type CONSTANT text := CASE layout WHEN 'array' THEN 'double precision[]'
                                      ELSE format('%s.vector%s', madpca._extension_schema('vector'), length) END;
BEGIN
    IF column_name = ANY (madpca._used_columns(source)) THEN
        RAISE invalid_parameter_value USING HINT = 'Choose another column: madpca never overwrites its input.',
            MESSAGE = format('column "%s" of %s is an input of model "%s"', column_name, source.name, model.model);
    ELSIF old.name IS NULL THEN
        EXECUTE format('ALTER TABLE %s ADD COLUMN %I %s', source.name, column_name, type);
    ELSIF old.layout IS DISTINCT FROM layout OR layout = 'array' AND old.type NOT IN ('real[]', 'double precision[]')
        OR substring(old.type FROM '[(][0-9]+[)]$') <> length
    THEN
        RAISE datatype_mismatch USING HINT = 'Drop the column first, or choose another name.', MESSAGE = format(
            'column "%s" of %s is %s, but the scores of model "%s" are %s',
                column_name, source.name, old.type, model.model, type);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION madpca._check_can_compute(source madpca._source) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    generated CONSTANT text[] := ARRAY(
        SELECT attname::text FROM pg_attribute WHERE attrelid = source.relation AND attgenerated <> ''
            AND attname::text = ANY (madpca._used_columns(source)));
BEGIN
    IF generated <> '{}' THEN
        RAISE feature_not_supported USING HINT = 'Leave out trigger, and call apply_in_place again for new rows.',
            MESSAGE = format('a trigger cannot read column %s of %s, which is generated',
                madpca._list(generated), source.name);
    ELSIF EXISTS (SELECT FROM madpca._family(source.relation) WHERE oid <> source.relation AND NOT relispartition)
    THEN
        RAISE feature_not_supported USING HINT = 'Leave out trigger, and call apply_in_place again for new rows.',
            MESSAGE = format('a trigger on %s would miss the rows of the tables that inherit from it', source.name);
    END IF;
END $$;

-- Leaves the column NULL in every row, or raises an error. It is emptied all at once, so that old and new scores
-- are never seen side by side.
CREATE OR REPLACE FUNCTION madpca._empty_column(
    source madpca._source, output text, overwrite boolean, old_model text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holds_data boolean;
BEGIN
    IF overwrite THEN
        PERFORM madpca._update_scores(source.caller_path,
            format('UPDATE %s SET %I = NULL WHERE %2$I IS NOT NULL', source.name, output));
    END IF;
    EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %I IS NOT NULL)', source.name, output) INTO holds_data;
    IF holds_data THEN
        RAISE duplicate_object USING HINT = 'Set overwrite to replace its values, or choose another name.',
            MESSAGE = format('column "%s" of %s already holds %s', output, source.name,
                coalesce('the scores of model "' || old_model || '"', 'data'));
    END IF;
    -- An old snapshot hides the rows that were written since, but the check of a new constraint sees them.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        BEGIN
            EXECUTE format('ALTER TABLE %s ADD CONSTRAINT madpca_is_empty CHECK (%I IS NULL)', source.name, output);
            EXECUTE format('ALTER TABLE %s DROP CONSTRAINT madpca_is_empty', source.name);
        EXCEPTION WHEN check_violation THEN
            RAISE serialization_failure USING HINT = 'Try again in a new transaction.', MESSAGE = format(
                'column "%s" of %s was written after this transaction began', output, source.name);
        END;
    END IF;
END $$;

-- Leaves the column linked to the model, guarded, and right or NULL in every row. The table must be locked.
CREATE OR REPLACE FUNCTION madpca._link_column(
    model madpca._models, source madpca._source, output text, with_trigger boolean, overwrite boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old CONSTANT madpca._link := madpca._link_of(source.relation, output);
    was_guarded CONSTANT boolean := madpca._is_guarded(old);
    link madpca._link := old;
    is_new boolean;
BEGIN
    link.model := model.model;
    link.id := coalesce(old.id, left(replace(gen_random_uuid()::text, '-', ''), 12));
    link.relation := source.relation;
    link.column_name := output;
    link.computes := with_trigger IS TRUE OR old.computes IS TRUE;
    link.digest := madpca._stored_digest(model.model);
    link.inputs := madpca._input_names(model);
    is_new := old.model IS DISTINCT FROM link.model OR coalesce(old.digest <> link.digest, false);

    IF old.is_inherited AND (link IS DISTINCT FROM old OR NOT was_guarded) THEN
        RAISE wrong_object_type USING HINT = 'Call apply_in_place on the parent.', MESSAGE = format(
            '%s is filled as a part of its parent table', madpca._link_text(old));
    ELSIF link.computes AND old.computes IS NOT TRUE THEN
        PERFORM madpca._check_can_compute(source);
    END IF;
    -- Raises what the batches would, for an array of another length or an infinity, before anything is committed.
    IF overwrite OR is_new AND source.is_array THEN
        PERFORM madpca._execute(source.caller_path, format('SELECT pg_catalog.count(r.ok) FROM (%s) r',
            madpca._results_sql(madpca._scored(madpca._scorer_for(model, fits, source, 'check', '{}')), '{}')), fits)
        FROM (SELECT fits FROM madpca._read_model(link.model)) AS stored;
    END IF;
    IF overwrite OR is_new THEN
        PERFORM madpca._empty_column(source, output, overwrite, old.model);
    END IF;
    IF is_new THEN  -- the link takes the place of those that the column has in the table or in a partition
        PERFORM madpca._unlink(l) FROM madpca._family(link.relation) f, madpca._links(f.oid) l
        WHERE l.column_name = output AND NOT l.is_inherited;
        EXECUTE format('ALTER TABLE %s ADD CONSTRAINT %I CHECK (madpca._filled_by(%L, %L, %I IS NULL)) NOT VALID',
            link.relation, 'madpca_' || link.id, encode(convert_to(link.model, 'UTF8'), 'hex'), link.id, output);
        PERFORM madpca._drop_idle_triggers(madpca._family_tables(link.relation));
    END IF;
    IF link IS DISTINCT FROM old OR NOT was_guarded THEN
        PERFORM madpca._guard(link);
    END IF;
    IF NOT (overwrite OR is_new OR was_guarded) THEN
        PERFORM madpca._correct_scores(link, source.caller_path, madpca._family_tables(link.relation));
    END IF;
END $$;

-- Makes the column ready, and returns what to give _fill_batch, in turn. A call that only resumes blocks no writer,
-- except in new partitions.
CREATE OR REPLACE FUNCTION madpca._start_filling(
    name text, source_name text, output text, caller_path text, layout text, with_trigger boolean, overwrite boolean,
    batch_rows integer) RETURNS TABLE (relation regclass, part regclass, pages int8range, is_rest boolean)
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    model madpca._models;
    source madpca._source;
    link madpca._link;
    only_resumes boolean;
    unchecked regclass[];
BEGIN
    PERFORM madpca._check_option(layout IN ('array', 'vector'), 'layout', layout, 'array or vector'),
        madpca._check_option(batch_rows >= 1, 'batch_rows', batch_rows, 'at least 1'),
        madpca._check_option(coalesce(octet_length(output) BETWEEN 1 AND 63, false),
            'column_name', output, '1 to 63 bytes'),
        madpca._find_model(name);
    overwrite := overwrite IS TRUE;
    relation := madpca._find_relation(source_name, caller_path);
    PERFORM madpca._refuse_to_fill(relation) FROM pg_class WHERE oid = relation AND relkind NOT IN ('r', 'p');
    link := madpca._link_of(relation, output);
    only_resumes := NOT overwrite AND link.model = name AND (link.computes OR with_trigger IS NOT TRUE)
        AND madpca._is_guarded(link);
    IF only_resumes THEN
        unchecked := ARRAY(SELECT u.part FROM madpca._unchecked_partitions(link) u);
        PERFORM madpca._lock_patiently(VARIADIC format('LOCK TABLE %s IN ROW EXCLUSIVE MODE', relation)
            || ARRAY(SELECT format('LOCK TABLE %s IN EXCLUSIVE MODE', u) FROM unnest(unchecked) AS u));
    ELSE
        PERFORM madpca._lock_to_link(relation, name);
        link := madpca._link_of(relation, output);
    END IF;

    model := madpca._find_model(name);
    source := madpca._with_pages(madpca._source_for(model, relation, caller_path));
    IF source.tid_sql IS NULL AND EXISTS (SELECT FROM madpca._family(relation) WHERE relkind <> 'p') THEN
        PERFORM madpca._refuse_to_fill(relation);
    END IF;
    IF link.model = name AND NOT overwrite THEN
        PERFORM madpca._check_digest(link, madpca._stored_digest(name));
        -- The triggers follow a renamed input, while a new call finds the inputs by the model's names.
        IF link.inputs <> madpca._input_names(model) THEN
            RAISE object_not_in_prerequisite_state USING HINT = 'Fill the column again with overwrite.',
                MESSAGE = format('the trigger on %s reads %s, but the model reads %s',
                    relation, madpca._list(link.inputs), madpca._list(madpca._input_names(model)));
        END IF;
    ELSIF (link.model = name AND coalesce(link.digest = madpca._stored_digest(name), true)) IS NOT TRUE THEN
        PERFORM madpca._check_is_no_input(relation, output, overwrite)
        FROM pg_attribute WHERE attrelid = relation AND attname::text = output;
    END IF;
    PERFORM madpca._prepare_column(model, source, output, layout);
    IF NOT only_resumes THEN
        PERFORM madpca._link_column(model, source, output, with_trigger, overwrite);
        link := madpca._link_of(relation, output);
        unchecked := ARRAY(SELECT u.part FROM madpca._unchecked_partitions(link) u);
    END IF;
    PERFORM madpca._correct_scores(link, caller_path, unchecked);
    RETURN QUERY SELECT relation, b.*, false FROM madpca._batches(relation, caller_path, batch_rows) b;
    RETURN QUERY SELECT relation, relation, 'empty'::int8range, true;
@include short_errors@
END $$;
