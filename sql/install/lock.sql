-- Waits for the calls that are running, and makes new ones wait. The locks come in the order in which queries take
-- them: users' outputs, the ledger, views, tables. A transaction can still take them in another order, so this waits
-- without limit only while it holds none, and otherwise lets go and tries again.
DECLARE
    locks CONSTANT text[] := ARRAY(
        -- LOCK on a view would also lock its sources. This RESET locks the view alone, and changes nothing.
        SELECT format(CASE c.relkind WHEN 'v' THEN 'ALTER VIEW %s RESET (toast.check_option)'
                                     ELSE 'LOCK TABLE %s' END, c.oid::regclass)
        FROM pg_class c
        WHERE c.relkind IN ('r', 'p', 'v') AND pg_has_role(c.relowner, 'USAGE')
          AND (c.relnamespace = home AND c.relname = ANY (@relations@) AND ledger IS NOT NULL
               OR is_from_first_release AND c.oid IN (@include outputs@))
        ORDER BY c.oid NOT IN (@include outputs@), c.oid <> ledger, c.relkind <> 'v', c.relname <> '_models', c.oid);
    caller_timeout CONSTANT text := current_setting('lock_timeout');
    patience_ms integer := 50;
    first_lock text := locks[1];
    wanted text;
BEGIN
    WHILE first_lock IS NOT NULL LOOP
        BEGIN
            wanted := NULL;
            EXECUTE first_lock;
            PERFORM set_config('lock_timeout', CASE first_lock WHEN locks[1] THEN patience_ms ELSE 1 END::text, true);
            FOREACH wanted IN ARRAY locks LOOP
                EXECUTE wanted;
            END LOOP;
            PERFORM set_config('lock_timeout', caller_timeout, true);
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF wanted IS NULL THEN
                RAISE;
            ELSIF first_lock = locks[1] THEN
                first_lock := wanted;
                patience_ms := least(2 * patience_ms, 60000);
            ELSE
                first_lock := locks[1];
            END IF;
        END;
    END LOOP;
END;
