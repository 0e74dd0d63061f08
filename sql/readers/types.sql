-- The records that the readers use.

-- A kernel's SQL over a range of chunks. Only the reader "cursor" has a cursor, which its caller must close.
CREATE TYPE madpca._chunks AS (select_sql text, from_sql text, rows_cursor refcursor);

-- The rows of one group in some foreign tables.
CREATE TYPE madpca._remote_rows AS (
    plan       madpca._plan,
    tables     oid[],
    group_key  jsonb,
    condition  text      -- over t, and simple enough for postgres_fdw to send
);

-- A Citus node, and the shards of one table that it is to read.
CREATE TYPE madpca._node AS (host text, port integer, is_this_one boolean, shards text[]);
