-- The PL/Python functions are dropped and created, since CREATE OR REPLACE would leave one with its old owner.
IF @plpython@ THEN
    CREATE EXTENSION IF NOT EXISTS plpython3u;
END IF;
IF is_superuser AND EXISTS (SELECT FROM pg_language WHERE lanname = 'plpython3u') THEN
    DECLARE
        routines_sql text;
        are_current boolean;
    BEGIN
        DO LANGUAGE plpython3u $probe$
import os, sys
if sys.version_info < (3, 9):
    raise ImportError("madpca needs Python 3.9 or later, not " + sys.version.split()[0])
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
import numpy
$probe$;
        SELECT string_agg(routine::text, ', '), bool_and(is_trusted) AND bool_or(comment = @numpy_digest@)
            AND count(*) = cardinality(@numpy_names@)
        INTO routines_sql, are_current FROM (@include plpython_routines@) AS found;
        IF are_current IS NOT TRUE THEN
            @include lock@
            EXECUTE coalesce('DROP ROUTINE ' || routines_sql, '');
            EXECUTE replace(@numpy_script@, '@extschema@', quoted);
            EXECUTE (SELECT format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', string_agg(routine::text, ', '))
                     FROM (@include plpython_routines@) AS made WHERE is_trusted);
        END IF;
    EXCEPTION WHEN external_routine_exception THEN
        IF @plpython@ THEN
            RAISE feature_not_supported USING MESSAGE = 'PL/Python cannot import NumPy', DETAIL = SQLERRM,
                HINT = 'The server needs Python 3.9 or later, with NumPy.';
        END IF;
    END;
END IF;
