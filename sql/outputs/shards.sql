-- The output for a Citus table is spread as its source is, so that each shard is written from the one beside it.

CREATE OR REPLACE FUNCTION madpca._is_spread(source oid) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT column_name IS NOT NULL OR is_reference IS TRUE FROM madpca._distribution(source));

-- What keeps the workers from scoring their own rows, or NULL.
CREATE OR REPLACE FUNCTION madpca._worker_obstacle(source oid) RETURNS text
LANGUAGE sql VOLATILE
RETURN (SELECT madpca._lacks_madpca(name)
        FROM madpca._node_states(madpca._nodes_of(source)) WHERE NOT has_madpca LIMIT 1);

CREATE OR REPLACE FUNCTION madpca._fence_for(source oid) RETURNS text
LANGUAGE sql VOLATILE
RETURN CASE WHEN madpca._is_spread(source) AND madpca._worker_obstacle(source) IS NULL THEN 'sort' ELSE 'offset' END;

-- Writes a table from a query over the fits $1, on the source's workers if it can, and returns its row count.
CREATE OR REPLACE FUNCTION madpca._write_beside(
    source oid, target text, query text, caller_path text, fits madpca._fits[], is_logged boolean) RETURNS bigint
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    distribution CONSTANT record := madpca._distribution(source);
    is_temporary CONSTANT boolean := starts_with(target, 'pg_temp');
    obstacle CONSTANT text := CASE WHEN NOT madpca._is_spread(source) THEN NULL
        WHEN is_temporary THEN 'its output is a temporary table' ELSE madpca._worker_obstacle(source) END;
BEGIN
    IF obstacle IS NOT NULL OR NOT madpca._is_spread(source) THEN
        PERFORM madpca._report_gathering(madpca._qualified(source), obstacle) WHERE obstacle IS NOT NULL;
        RETURN madpca._execute(caller_path, format('CREATE %s TABLE %s AS %s',
            CASE WHEN NOT (is_logged OR is_temporary) THEN 'UNLOGGED' END, target, query), fits);
    END IF;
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
    RETURN madpca._execute(caller_path, format('INSERT INTO %s %s', target, query), fits);
END $$;
