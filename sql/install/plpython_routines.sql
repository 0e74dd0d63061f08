-- The routines that only a superuser can make, of any version, and whatever else has taken one of their names.
SELECT p.oid::regprocedure AS routine, r.rolsuper AS is_trusted, obj_description(p.oid, 'pg_proc') AS comment
FROM pg_proc p JOIN pg_roles r ON r.oid = p.proowner JOIN pg_language l ON l.oid = p.prolang
WHERE p.pronamespace = home
  AND (p.proname = ANY (@numpy_names@) OR starts_with(p.proname, '_numpy_') AND NOT l.lanpltrusted)
