-- Up to row_count rows in a random order, for the client to compare neighbours in. NaN marks a missing value.
CREATE OR REPLACE FUNCTION madpca._sample_rows(
    source_name text, caller_path text, given jsonb, row_count integer, seed bigint) RETURNS SETOF bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET synchronize_seqscans = off AS $$
DECLARE
    source madpca._source := madpca._describe(
        madpca._find_relation(source_name, caller_path), caller_path, madpca._read_options(given));
    columns CONSTANT text[] := madpca._each('t.%I', madpca._names(source.features));
BEGIN
    source.width := (madpca._widths(source))[1];
    -- Only the rows that are picked are fetched from TOAST.
    source.from_sql := format(
        '(SELECT %s FROM %s t WHERE %s IS NOT NULL
          ORDER BY pg_catalog.hashint8extended(pg_catalog.row_number() OVER (), %L) LIMIT %s)',
        madpca._commas(columns), source.name, columns[1], seed, row_count);
    RETURN QUERY SELECT q.x FROM madpca._query(caller_path, format(
        'SELECT pg_catalog.array_send(pg_catalog.array_replace(%s::double precision[], NULL, ''NaN'')) FROM %s r',
        madpca._row_array_sql(source), madpca._rows_sql(source)), workers => 0) AS q(x bytea);
END $$;
