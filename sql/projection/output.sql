-- Scores, or a reconstruction, must never take the place of the rows that the model was fitted on.
CREATE OR REPLACE FUNCTION @extschema@._claim_model_output(
    name text, output text, caller_path text, source oid, replace boolean) RETURNS text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old CONSTANT oid := @extschema@._look_up(@extschema@._name_parts(output, 'output'), caller_path);
BEGIN
    IF old <> source AND @extschema@._qualified(old) = (@extschema@._find_model(name)).source THEN
        RAISE invalid_parameter_value USING HINT = 'Choose another name.',
            MESSAGE = format('output %s is the source that model "%s" was fitted on', old::regclass, name);
    END IF;
    RETURN @extschema@._claim_output(output, caller_path, source, coalesce(replace, false));
END $$;

-- Writes a table from a query over the fits $1, and counts the rows whose marker column is NULL.
-- Given a source that is on Citus, the table is written beside it.
CREATE OR REPLACE FUNCTION @extschema@._write_table(
    target text, query text, caller_path text, fits @extschema@._fits[], marker text, source oid DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    written CONSTANT bigint := coalesce(
        @extschema@._write_on_shards(target, query, caller_path, fits, source),
        @extschema@._execute(caller_path, format('CREATE TABLE %s AS %s', target, query), fits));
    without bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM %s WHERE %I IS NULL', target, marker) INTO without;
    IF without > 0 THEN
        RAISE NOTICE '% of % got NULL, for a missing value%', without, @extschema@._counted(written, 'row'),
            CASE WHEN fits[1].group_key <> '{}' THEN ' or an unknown group' ELSE '' END;
    END IF;
    RETURN written;
END $$;
