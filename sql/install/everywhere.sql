-- Installs, upgrades or removes madpca, in one statement: it succeeds whole or changes nothing.
-- To choose the schema:  psql -c "SET madpca.schema = 'My Stats'" -f madpca.sql
DO $everywhere$
DECLARE
    statement CONSTANT pg_catalog.text := pg_catalog.format('DO %L', $server$@include server@$server$);
    caller_path CONSTANT pg_catalog.text := pg_catalog.current_setting('search_path');
    target pg_catalog.text;
BEGIN
    EXECUTE statement;
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    target := current_setting('madpca.installed_in');
    @include on_workers@
    PERFORM set_config('search_path', caller_path, true);
@include short_errors@
END
$everywhere$;
