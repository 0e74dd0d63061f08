-- Random samples of a source's rows.

CREATE OR REPLACE FUNCTION madpca._chance_sql(hash_sql text, share float8) RETURNS text
LANGUAGE sql STABLE
RETURN format('(%s & 1099511627775) < %s', hash_sql, (share * 1099511627776)::bigint);

-- The seed of the row t. The same addresses occur in every partition, so each needs a seed of its own. That follows
-- the order of their names, which outlasts a restore. As subqueries, the arrays are not copied for each partition.
CREATE OR REPLACE FUNCTION madpca._table_seed_sql(tables oid[], seed bigint) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(tables) = 1 THEN
        RETURN quote_literal(seed);
    END IF;
    RETURN (
        SELECT format('(SELECT %s)[1 + pg_catalog.width_bucket(t.tableoid, (SELECT %s))]',
            madpca._literal(array_agg(hashint8extended(place, seed) ORDER BY leaf)),
            madpca._literal((array_agg(leaf ORDER BY leaf))[2:]))
        FROM (SELECT leaf, row_number() OVER (ORDER BY madpca._qualified(leaf) COLLATE "C") AS place
              FROM unnest(tables) AS leaf) AS named);
END $$;

-- Keeps each row with the given chance, by a hash of its address or else of its position.
CREATE OR REPLACE FUNCTION madpca._sampled(source madpca._source, share float8, seed bigint)
RETURNS madpca._source
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hash_sql text;
BEGIN
    IF source.tid_sql IS NULL THEN
        source.from_sql := format('(SELECT %s, pg_catalog.row_number() OVER () AS madpca_row FROM %s t)',
            madpca._used_columns_sql(source), source.from_sql);
        hash_sql := format('pg_catalog.hashint8extended(t.madpca_row, %L)', seed);
    ELSE
        hash_sql := format('pg_catalog.hashtidextended(%s, %s)',
            source.tid_sql, madpca._table_seed_sql(source.tables, seed));
    END IF;
    source.conditions := source.conditions || madpca._chance_sql(hash_sql, share);
    RETURN source;
END $$;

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
