-- Taking locks on a user's table without harm to the application that is using it.

-- Runs statements that take locks. If one has to wait, all are given back, and tried again after a pause.
-- The wait grows until it outlasts deadlock_timeout, which makes autovacuum yield. It stays under twice that, so in
-- a deadlock our own check, or else our timeout, comes before the check of the other side.
CREATE OR REPLACE FUNCTION madpca._lock_patiently(VARIADIC statements text[]) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller_timeout CONSTANT text := current_setting('lock_timeout');
    deadline CONSTANT timestamptz := clock_timestamp() + nullif(caller_timeout::interval, '0');
    longest CONSTANT interval := 1.5 * current_setting('deadlock_timeout')::interval;
    patience interval := longest / 16;
    conflicts integer := 0;
    statement text;
BEGIN
    LOOP
        BEGIN
            PERFORM set_config('lock_timeout',
                ceil(1000 * extract(epoch FROM least(patience, nullif(caller_timeout::interval, '0'))))::text, true);
            FOREACH statement IN ARRAY statements LOOP
                EXECUTE statement;
            END LOOP;
            PERFORM set_config('lock_timeout', caller_timeout, true);
            RETURN;
        EXCEPTION
            WHEN lock_not_available THEN
                IF clock_timestamp() + patience > deadline THEN
                    RAISE;
                END IF;
            WHEN deadlock_detected OR serialization_failure THEN
                -- One that comes back is caused by the caller's own locks or snapshot, which we cannot give back.
                conflicts := conflicts + 1;
                IF conflicts = 3 THEN
                    RAISE;
                END IF;
        END;
        PERFORM pg_sleep_for(patience);
        patience := least(2 * patience, longest);
    END LOOP;
END $$;
