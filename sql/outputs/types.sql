-- A filled column. The last three fields come from its triggers; a copy made by LIKE has none.
CREATE TYPE madpca._link AS (
    model          text,
    id             text,
    relation       regclass,
    column_name    text,
    constraint_id  oid,
    is_inherited   boolean,
    computes       boolean,   -- a new or changed row gets scores, and not NULL
    digest         text,      -- of the model that the scores come from
    inputs         text[]     -- the features and then the groups, by the names that they have now
);
