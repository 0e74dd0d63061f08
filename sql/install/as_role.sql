-- Runs `step_sql`, which ends in a query, as `step_role`, and puts that query's value in `answer`.
IF step_role = current_user
    AND (current_user = session_user OR NOT has_database_privilege(current_database(), 'TEMPORARY'))
THEN
    EXECUTE step_sql INTO answer;
ELSE
    -- SET ROLE could be reset. An index is built as its table's owner, in a security-restricted operation: the role
    -- cannot be changed, no deferred trigger or held cursor can be left for the commit, and settings are undone.
    DECLARE
        -- What could still be left for the caller to run by mistake: a temporary type or function, or a cursor.
        session_sql CONSTANT text := $sql$SELECT ARRAY(
            SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
            WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema()
            UNION ALL SELECT format('cursor %I for %s', name, statement) FROM pg_cursors)$sql$;
        before text[];
        after text[];
    BEGIN
        EXECUTE session_sql INTO before;
        CREATE TEMPORARY TABLE madpca_step (statement text) USING heap;
        INSERT INTO pg_temp.madpca_step VALUES (step_sql);
        CREATE TEMPORARY TABLE madpca_answer (value text) USING heap;
        CREATE FUNCTION pg_temp.madpca_run(statement text) RETURNS boolean LANGUAGE plpgsql VOLATILE AS $run$
        DECLARE
            result text;
        BEGIN
            EXECUTE statement INTO result;
            INSERT INTO pg_temp.madpca_answer VALUES (result);
            RETURN true;
        END $run$;
        -- An index takes only a function that claims to be immutable.
        CREATE FUNCTION pg_temp.madpca_key(statement text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS
            'BEGIN RETURN pg_temp.madpca_run(statement); END';
        EXECUTE format($sql$
            GRANT INSERT ON pg_temp.madpca_answer TO %1$I;
            GRANT EXECUTE ON FUNCTION pg_temp.madpca_run(text), pg_temp.madpca_key(text) TO %1$I;
            ALTER TABLE pg_temp.madpca_step OWNER TO %1$I$sql$, step_role);
        CREATE INDEX ON pg_temp.madpca_step (pg_temp.madpca_key(statement));
        SELECT value INTO answer FROM pg_temp.madpca_answer;
        DROP TABLE pg_temp.madpca_step, pg_temp.madpca_answer;
        DROP FUNCTION pg_temp.madpca_key(text), pg_temp.madpca_run(text);
        EXECUTE session_sql INTO after;
        IF NOT after <@ before THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('code that ran as %s left objects in this session', step_role),
                DETAIL = (SELECT string_agg(o, ', ') FROM unnest(after) AS o WHERE o <> ALL (before));
        END IF;
    END;
END IF;
