-- The records of the readers of sharded tables.

-- The rows of one group in some foreign tables.
CREATE TYPE madpca._remote_rows AS (
    plan       madpca._plan,
    tables     oid[],
    group_key  jsonb,
    condition  text      -- over t, and simple enough for postgres_fdw to send
);

-- A Citus node, and the shards of one table that it is to read.
CREATE TYPE madpca._node AS (host text, port integer, is_this_one boolean, shards text[]);
