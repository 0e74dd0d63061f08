-- Ends a public function or the installer. An error's CONTEXT would quote every private function and the generated
-- SQL, so it is raised again from here. SET madpca.debug = on keeps it whole.
EXCEPTION WHEN OTHERS OR query_canceled THEN
    DECLARE
        error_detail pg_catalog.text;
        error_hint pg_catalog.text;
    BEGIN
        GET STACKED DIAGNOSTICS error_detail = PG_EXCEPTION_DETAIL, error_hint = PG_EXCEPTION_HINT;
        IF pg_catalog.current_setting('madpca.debug', true) OPERATOR(pg_catalog.=) 'on' THEN
            RAISE;
        ELSIF error_detail OPERATOR(pg_catalog.=) '' AND error_hint OPERATOR(pg_catalog.=) '' THEN
            RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM;
        ELSIF error_detail OPERATOR(pg_catalog.=) '' THEN
            RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT = error_hint;
        ELSIF error_hint OPERATOR(pg_catalog.=) '' THEN
            RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = error_detail;
        END IF;
        RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = error_detail, HINT = error_hint;
    END;
