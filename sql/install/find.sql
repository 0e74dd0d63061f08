-- The installations that this role can use, the preferred one first. It runs under any search_path.
SELECT n.nspname::pg_catalog.text
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) c.relnamespace
WHERE c.relname OPERATOR(pg_catalog.=) '_madpca_installation' AND c.relkind OPERATOR(pg_catalog.=) 'r'
  AND pg_catalog.has_schema_privilege(n.oid, 'USAGE')
ORDER BY n.nspname OPERATOR(pg_catalog.<>) 'madlib', n.nspname OPERATOR(pg_catalog.<>) 'madpca', n.nspname
