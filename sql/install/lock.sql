-- Waits for the calls that are running, and makes new ones wait. It waits long for a lock only while it holds no
-- other, so that it does not deadlock with a call that takes them in another order.
DECLARE
    locks CONSTANT text[] := ARRAY(
        -- LOCK on a view would also lock its sources. This RESET locks the view alone, and changes nothing.
        SELECT format(CASE c.relkind WHEN 'v' THEN 'ALTER VIEW %s RESET (toast.check_option)'
                                     ELSE 'LOCK TABLE %s' END, c.oid::regclass)
        FROM pg_class c
        WHERE c.relkind IN ('r', 'p', 'v') AND pg_has_role(c.relowner, 'USAGE')
          AND (c.relnamespace = home AND c.relname = ANY (@relations@) AND ledger IS NOT NULL
               OR is_from_first_release AND c.oid IN (@include outputs@))
        ORDER BY c.relname <> '_models', c.oid);
    caller_timeout CONSTANT text := current_setting('lock_timeout');
    patience_ms integer := 20;
    wanted text := locks[1];
    holds_one boolean;
BEGIN
    WHILE wanted IS NOT NULL LOOP
        BEGIN
            holds_one := false;
            EXECUTE wanted;
            holds_one := true;
            PERFORM set_config('lock_timeout', patience_ms::text, true);
            FOREACH wanted IN ARRAY locks LOOP
                EXECUTE wanted;
            END LOOP;
            PERFORM set_config('lock_timeout', caller_timeout, true);
            wanted := NULL;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF NOT holds_one THEN
                RAISE;
            END IF;
            patience_ms := least(2 * patience_ms, 60000);
        END;
    END LOOP;
END;
