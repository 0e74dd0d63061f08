-- The views and tables of users that are marked as outputs of this installation.
SELECT coalesce(r.ev_class, k.conrelid)
FROM pg_proc p
JOIN pg_depend d ON d.refclassid = p.tableoid AND d.refobjid = p.oid
LEFT JOIN pg_rewrite r ON r.tableoid = d.classid AND r.oid = d.objid
LEFT JOIN pg_constraint k ON k.tableoid = d.classid AND k.oid = d.objid
WHERE p.pronamespace = home AND p.proname IN ('_made_by_apply', '_filled_by')
