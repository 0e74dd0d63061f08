-- apply_in_place: scores in a column of the source. A row is done when that column is not NULL, so an
-- interrupted run leaves no state but the column itself. With row_security off, a policy that would hide
-- rows is an error.

CREATE OR REPLACE FUNCTION @extschema@._table_to_fill(model @extschema@._models, relation oid, caller_path text)
RETURNS @extschema@._source
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT @extschema@._source := @extschema@._with_pages(
        @extschema@._source_for(model, relation, caller_path, model.columns, model.is_array));
BEGIN
    IF (SELECT relkind FROM pg_class WHERE oid = relation) NOT IN ('r', 'p') OR source.tid_sql IS NULL AND (
        SELECT relkind = 'r' OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = oid)
            FROM pg_class WHERE oid = relation)
    THEN
        RAISE wrong_object_type USING HINT = 'Use apply, which writes a new table.', MESSAGE = format(
            'cannot fill a column of %s: it is not a local table that this role can read whole', source.name);
    END IF;
    RETURN source;
END $$;

-- Adds the column, or checks that the one there can hold the model's scores.
CREATE OR REPLACE FUNCTION @extschema@._prepare_column(
    model @extschema@._models, source @extschema@._source, column_name text, asked_layout text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old CONSTANT @extschema@._column :=
        (SELECT c FROM unnest(@extschema@._columns(source.relation)) c WHERE c.name = column_name);
    -- Empty where groups differ in it.
    length CONSTANT text := (
        SELECT CASE WHEN count(DISTINCT f.n_components) = 1 THEN format('(%s)', max(f.n_components)) ELSE '' END
        FROM @extschema@._fits f WHERE f.model = (_prepare_column.model).model AND f.n_components > 0);
    layout CONSTANT text := @extschema@._choose_layout(
        coalesce(asked_layout, CASE WHEN old.kind IN ('array', 'vector') THEN old.kind
            WHEN NOT source.is_array THEN 'array' END),
        source, 0, 0);
    type CONSTANT text := CASE layout WHEN 'array' THEN 'double precision[]'
                                      ELSE format('%s.vector%s', @extschema@._extension_schema('vector'), length) END;
BEGIN
    IF column_name = ANY (@extschema@._names(source.features || source.groups)) THEN
        RAISE invalid_parameter_value USING HINT = 'Choose another column: madpca never overwrites its input.',
            MESSAGE = format('column "%s" of %s is an input of model "%s"', column_name, source.name, model.model);
    ELSIF old.name IS NULL THEN
        EXECUTE format('ALTER TABLE %s ADD COLUMN %I %s', source.name, column_name, type);
    ELSIF old.kind <> layout OR layout = 'array' AND old.type NOT IN ('real[]', 'double precision[]')
        OR substring(old.type FROM '[(][0-9]+[)]$') <> length
    THEN
        RAISE datatype_mismatch USING HINT = 'Drop the column first, or choose another name.', MESSAGE = format(
            'column "%s" of %s is %s, but the scores of model "%s" are %s',
                column_name, source.name, old.type, model.model, type);
    END IF;
END $$;

-- Raises what the batches would, for an array of another length or an infinity, before anything is committed.
CREATE OR REPLACE FUNCTION @extschema@._check_inputs(name text, source @extschema@._source) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT record := @extschema@._read_model(name);
    m CONSTANT @extschema@._model_sql := @extschema@._model_sql_for(
        stored.model, stored.fits, 'pg_catalog.unnest($1)', source, NULL, 0);
    level @extschema@._level;
BEGIN
    source.width := m.width;
    level := @extschema@._input_sql(m, source, '{}', 'm.width', NULL);
    PERFORM @extschema@._execute(source.caller_path, format('SELECT pg_catalog.count(r.ok) FROM (SELECT %s FROM %s) r',
        @extschema@._commas(level.passed), level.from_sql), stored.fits);
END $$;

-- Makes the column ready and links it to the model. Returns the table.
CREATE OR REPLACE FUNCTION @extschema@._start_filling(
    name text, source_name text, output text, caller_path text, layout text, with_trigger boolean, overwrite boolean,
    batch_rows integer) RETURNS oid
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    model @extschema@._models;
    source @extschema@._source;
    link record;
    link_id text;
    had_trigger boolean;
    holds_data boolean;
BEGIN
    PERFORM @extschema@._check_option(layout IN ('array', 'vector'), 'layout', layout, 'array or vector'),
        @extschema@._check_option(batch_rows >= 1, 'batch_rows', batch_rows, 'at least 1'),
        @extschema@._check_option(coalesce(octet_length(output) BETWEEN 1 AND 63, false),
            'column_name', output, '1 to 63 bytes'),
        @extschema@._lock_model(name);
    model := @extschema@._find_model(name);
    source := @extschema@._table_to_fill(model, @extschema@._find_relation(source_name, caller_path), caller_path);
    EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', source.name);
    PERFORM @extschema@._prepare_column(model, source, output, layout);
    SELECT * INTO link FROM @extschema@._links(source.relation) l WHERE l.column_name = output;
    link_id := link.id;
    had_trigger := EXISTS (SELECT FROM @extschema@._triggers() t
        WHERE t.id = link_id AND (t.relation = source.relation OR link.is_inherited));
    IF had_trigger AND link.model = name THEN
        PERFORM @extschema@._check_trigger_inputs(source, link_id);
    END IF;
    IF overwrite OR source.is_array AND link.model IS DISTINCT FROM name THEN
        PERFORM @extschema@._check_inputs(name, source);
    END IF;

    IF overwrite THEN  -- all at once, so that old and new scores are never seen side by side
        PERFORM @extschema@._execute(caller_path,
            format('UPDATE %s SET %I = NULL WHERE %2$I IS NOT NULL', source.name, output));
    END IF;
    IF link.model IS DISTINCT FROM name THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %I IS NOT NULL)', source.name, output) INTO holds_data;
        IF holds_data THEN
            RAISE duplicate_object USING HINT = 'Set overwrite to replace its values, or choose another name.',
                MESSAGE = format(
                'column "%s" of %s already holds %s', output, source.name,
                    coalesce('the scores of model "' || link.model || '"', 'data'));
        END IF;
        PERFORM @extschema@._unlink(source.relation, output);
        link_id := left(md5(gen_random_uuid()::text), 12);
        EXECUTE format('ALTER TABLE %s ADD CONSTRAINT %I CHECK (@extschema@._filled_by(%L, %L, %I IS NULL)) NOT VALID',
            source.name, 'madpca_' || link_id, encode(convert_to(name, 'UTF8'), 'hex'), link_id, output);
    END IF;
    IF had_trigger AND link_id <> link.id OR with_trigger AND NOT had_trigger THEN
        PERFORM @extschema@._add_trigger(source, link_id);
    END IF;
    RETURN source.relation;
END $$;

-- Locks the rows that meet the condition and lack scores, and fills them.
CREATE OR REPLACE FUNCTION @extschema@._fill_rows(
    name text, source @extschema@._source, output text, condition text, OUT lacking bigint, OUT written bigint)
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_tidscan = on AS $$
DECLARE
    rows_sql CONSTANT text := format(
        '(SELECT t.tableoid, t.ctid, %s FROM %s t WHERE t.%I IS NULL AND %s FOR NO KEY UPDATE)',
        @extschema@._commas(@extschema@._each('t.%I', @extschema@._names(source.features || source.groups))),
        source.name, output, condition);
    stored record;
    m @extschema@._model_sql;
    p @extschema@._projection;
BEGIN
    -- In a statement of its own, so that the next one sees the rows that this one had to wait for.
    EXECUTE format('SELECT count(*), 0 FROM %s t', rows_sql) INTO lacking, written;
    IF lacking = 0 THEN
        RETURN;
    END IF;
    stored := @extschema@._read_model(name);
    source.from_sql := rows_sql;
    m := @extschema@._model_sql_for(stored.model, stored.fits, 'pg_catalog.unnest($1)', source, NULL, 2);
    p := @extschema@._project_sql(stored.model, m, source, '{t.tableoid, t.ctid}', false);
    written := @extschema@._execute(source.caller_path, format($sql$
        WITH scored AS MATERIALIZED (SELECT r.c1, r.c2, %s FROM %s)
        UPDATE %s t SET %I = s.scores FROM scored s
            WHERE t.tableoid = s.c1 AND t.ctid = s.c2 AND s.scores IS NOT NULL$sql$,
        (@extschema@._score_columns(stored.model, m, p.scores, 'array'))[1], p.from_sql, source.name, output),
            stored.fits);
END $$;

-- One batch, which starts at page and gives the next; the first one fixes end_page. After that page comes a batch
-- over the whole table, for the rows that moved meanwhile. It gives a NULL page.
CREATE OR REPLACE FUNCTION @extschema@._fill_batch(
    name text, relation oid, output text, caller_path text, batch_rows integer,
    INOUT page bigint, INOUT end_page bigint, OUT written bigint)
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    source CONSTANT @extschema@._source :=
        @extschema@._table_to_fill(@extschema@._find_model(name), relation, caller_path);
    pages CONSTANT bigint := @extschema@._last_page(source.tables) + 1;
    first_page CONSTANT bigint := page;
    batch record;
BEGIN
    -- _table_to_fill has planned a scan, whose lock keeps the link as it is until this batch ends.
    IF NOT EXISTS (SELECT FROM @extschema@._links(relation) l WHERE l.column_name = output AND l.model = name) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format(
            'column "%s" of %s was taken from model "%s" while it was being filled', output, source.name, name);
    END IF;
    end_page := coalesce(end_page, pages);
    page := CASE WHEN page < end_page
        THEN page + ceil(batch_rows::float8 * pages / greatest(@extschema@._estimate_rows(source, ''), 1)) END;
    batch := @extschema@._fill_rows(name, source, output, CASE WHEN page IS NULL THEN 'true'
        ELSE @extschema@._page_range_sql('t.ctid', first_page::text, least(page, end_page)::text) END);
    written := batch.written;
    IF page IS NULL AND batch.lacking > written THEN
        RAISE NOTICE '% kept NULL, for a missing value%', @extschema@._counted(batch.lacking - written, 'row'),
            CASE WHEN source.groups <> '{}' THEN ' or an unknown group' ELSE '' END;
    END IF;
END $$;

-- A procedure with a SET clause could not commit, so this one qualifies every name instead.
CREATE OR REPLACE PROCEDURE @extschema@.apply_in_place(
    model text, source text, column_name text, layout text DEFAULT NULL, trigger boolean DEFAULT false,
    overwrite boolean DEFAULT false, batch_rows integer DEFAULT 10000, INOUT rows_written bigint DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    caller_path CONSTANT pg_catalog.text := @extschema@._caller_path();
    relation CONSTANT pg_catalog.oid := @extschema@._start_filling(
        model, source, column_name, caller_path, layout, trigger, overwrite, batch_rows);
    page bigint := 0;
    end_page bigint;
    written bigint;
BEGIN
    rows_written := 0;
    WHILE page IS NOT NULL LOOP
        IF batch_rows IS NOT NULL THEN
            COMMIT;
        END IF;
        SELECT * INTO page, end_page, written
        FROM @extschema@._fill_batch(model, relation, column_name, caller_path, batch_rows, page, end_page);
        rows_written := rows_written OPERATOR(pg_catalog.+) written;
    END LOOP;
END $$;
COMMENT ON PROCEDURE @extschema@.apply_in_place IS
    'Fills a column of the source with scores, committing each batch; call it again to resume. '
    'Inside a transaction, set batch_rows to NULL.';
