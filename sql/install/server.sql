-- One server's part. The caller may be a superuser, so here it reads only the catalogs. Whatever touches an object
-- that another role could have edited goes through as_role.sql.
DECLARE
    caller_path CONSTANT pg_catalog.text := pg_catalog.current_setting('search_path');
    caller_schema CONSTANT pg_catalog.name := pg_catalog.current_schema();
BEGIN
PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
DECLARE
    target text := coalesce(@schema@, nullif(current_setting('madpca.schema', true), ''));
    is_superuser CONSTANT boolean := (SELECT rolsuper FROM pg_roles WHERE rolname = current_user);
    -- The scripts are parsed, and the objects' names recorded, the same way in every session.
    -- Each node of a Citus cluster gets an installation of its own, with the methods that it can run.
    needed_settings CONSTANT jsonb := '{
        "check_function_bodies": "off", "quote_all_identifiers": "off", "standard_conforming_strings": "on",
        "citus.enable_ddl_propagation": "off", "citus.enable_schema_based_sharding": "off",
        "citus.use_citus_managed_tables": "off"}';
    caller_settings CONSTANT jsonb := (
        SELECT jsonb_strip_nulls(jsonb_object_agg(name, current_setting(name, true)))
        FROM jsonb_object_keys(needed_settings) AS name);
    citus_version CONSTANT text := (SELECT extversion FROM pg_extension WHERE extname = 'citus');
    found_schemas text[];
    quoted text;
    escaped text;  -- the same, for use inside E'...'
    unsafe text;
    home oid;
    ledger oid;
    owner name;
    -- What as_role.sql takes and gives.
    step_role name;
    step_sql text;
    answer text;
BEGIN
    PERFORM set_config(name, needed_settings ->> name, true) FROM jsonb_object_keys(caller_settings) AS name;
    IF current_setting('server_version_num')::integer < 140000 THEN
        RAISE feature_not_supported USING MESSAGE = format(
            'madpca needs PostgreSQL 14 or later, not %s', current_setting('server_version'));
    ELSIF split_part(citus_version, '.', 1)::integer < 11 THEN
        RAISE feature_not_supported USING MESSAGE = format('madpca needs Citus 11 or later, not %s', citus_version);
    END IF;
    PERFORM pg_advisory_xact_lock(hashtextextended('madpca install', 0));

    IF target IS NULL THEN
        found_schemas := ARRAY(@include find@);
        IF cardinality(found_schemas) > 1 AND found_schemas[1] NOT IN ('madlib', 'madpca') THEN
            RAISE invalid_schema_name USING HINT = 'Name the schema.', MESSAGE = format(
                'madpca is installed in several schemas: %s', array_to_string(found_schemas, ', '));
        END IF;
        target := coalesce(found_schemas[1], 'madpca');
    END IF;
    IF octet_length(target) NOT BETWEEN 1 AND 63 THEN
        RAISE invalid_name USING MESSAGE = format('schema name "%s" must have 1 to 63 bytes', target);
    END IF;
    -- The name is pasted into function bodies and format() templates, where these would be syntax.
    quoted := replace(quote_ident(target), chr(92), repeat(chr(92), 2));
    escaped := quoted;
    FOREACH unsafe IN ARRAY ARRAY['$', '%', '''', '@', chr(10), chr(13)] LOOP
        quoted := replace(quoted, unsafe, chr(92) || lpad(to_hex(ascii(unsafe)), 4, '0'));
        escaped := replace(escaped, unsafe, chr(92) || 'x' || lpad(to_hex(ascii(unsafe)), 2, '0'));
    END LOOP;
    quoted := CASE WHEN target ~ $re$[$%'@\n\r]$re$ THEN 'U&' || quoted ELSE quote_ident(target) END;
    home := to_regnamespace(quote_ident(target));
    @include owner@

    @include action@

    PERFORM set_config(key, value, true) FROM jsonb_each_text(caller_settings);
    PERFORM set_config('madpca.installed_in', target, true);
    PERFORM set_config('search_path', caller_path, true);
END;
END
