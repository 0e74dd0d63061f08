-- The output for a Citus table is spread as its source is, so that each shard is written from the one beside it.

-- Writes the table on the workers and returns its row count; or returns NULL, having written nothing.
CREATE OR REPLACE FUNCTION madpca._write_on_shards(
    target text, query text, caller_path text, fits madpca._fits[], source oid) RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    -- Citus gathers the rows of a subquery with OFFSET. An ORDER BY of nothing also has its columns
    -- computed once, and stays on the worker.
    fence CONSTANT text := ' OFFSET ''0'')';
    distribution CONSTANT record := madpca._distribution(source);
    obstacle text;
BEGIN
    IF distribution.column_name IS NULL AND distribution.is_reference IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    obstacle := CASE
        WHEN target LIKE 'pg\_temp%' THEN 'its output is a temporary table'
        WHEN EXISTS (SELECT FROM unnest(
            madpca._names(madpca._columns(source)) || madpca._qualified(source)) AS name
                     WHERE strpos(name, 'OFFSET ''') > 0) THEN 'one of its names reads as SQL'
        ELSE (SELECT madpca._lacks_madpca(name)
              FROM madpca._node_states(madpca._nodes_of(source)) WHERE NOT has_madpca LIMIT 1) END;
    IF obstacle IS NULL THEN
        PERFORM madpca._execute(caller_path, format('CREATE TABLE %s AS %s WITH NO DATA', target, query), fits);
        IF distribution.is_reference THEN
            EXECUTE format('SELECT create_reference_table(%L)', target);
        ELSIF distribution.column_name = ANY (madpca._names(madpca._columns(target::regclass))) THEN
            EXECUTE format('SELECT create_distributed_table(%L, %L, colocate_with => %L)',
                           target, distribution.column_name, madpca._qualified(source));
        ELSE
            PERFORM madpca._report_gathering(madpca._qualified(source),
                format('its distribution column "%s" is not in keep', distribution.column_name));
        END IF;
        RETURN madpca._execute(caller_path,
            format('INSERT INTO %s %s', target, replace(query, fence, ' ORDER BY NULL::integer)')), fits);
    END IF;
    PERFORM madpca._report_gathering(madpca._qualified(source), obstacle);
    RETURN NULL;
END $$;
