-- cube goes where the caller's own CREATE EXTENSION would put it. Version 0.1.0 hid it in madpca's schema.
DECLARE
    wanted_in CONSTANT name := coalesce(caller_schema, target);
    found_in CONSTANT oid := (SELECT extnamespace FROM pg_extension WHERE extname = 'cube');
BEGIN
    IF NOT @extensions@ OR NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'cube') THEN
        NULL;
    ELSIF found_in IS NULL THEN
        EXECUTE format('CREATE EXTENSION cube SCHEMA %I', wanted_in);
        RAISE NOTICE 'created the extension cube in schema "%", for the method "blocks"', wanted_in;
    ELSIF found_in = home AND is_from_first_release AND target NOT IN (wanted_in, 'public') THEN
        -- Its functions belong to a superuser, whoever created it. So another role can only make it anew.
        EXECUTE format(CASE WHEN is_superuser THEN 'ALTER EXTENSION cube SET SCHEMA %I'
                            ELSE 'DROP EXTENSION cube; CREATE EXTENSION cube SCHEMA %I' END, wanted_in);
        RAISE NOTICE 'moved the extension cube to schema "%"', wanted_in;
    END IF;
EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR dependent_objects_still_exist
    OR duplicate_object OR duplicate_function
THEN
    -- Where it is lacking, the closing notice says how to get it.
    IF found_in IS NOT NULL THEN
        RAISE NOTICE 'the extension cube stays in schema "%": %', target, SQLERRM
        USING HINT = format('A superuser can run ALTER EXTENSION cube SET SCHEMA %I.', wanted_in);
    END IF;
END;
