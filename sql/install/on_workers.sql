-- Runs `statement` on each Citus worker, for the schema `target`. Each worker commits by itself.
IF current_setting('citus.enable_ddl_propagation', true) = 'on'
    AND EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')
THEN
    DECLARE
        -- The caller's own transaction may hold a lock there, and would wait for ever.
        on_worker CONSTANT text := format('DO %L', format($sql$BEGIN
            PERFORM pg_catalog.set_config('citus.enable_ddl_propagation', 'off', true),
                pg_catalog.set_config('lock_timeout', '30s', true), pg_catalog.set_config('madpca.schema', %L, true);
            EXECUTE %L;
        END$sql$, target, statement));
        failure record;
    BEGIN
        IF citus_is_coordinator() AND EXISTS (SELECT FROM citus_get_active_worker_nodes()) THEN
            FOR failure IN SELECT * FROM run_command_on_workers(on_worker) WHERE NOT success LOOP
                RAISE external_routine_exception USING HINT = 'Put that right, and run this again.',
                    MESSAGE = format('worker %s:%s failed: %s', failure.nodename, failure.nodeport, failure.result);
            END LOOP;
        END IF;
    END;
END IF;
