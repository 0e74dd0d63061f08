-- What a kernel writes: SQL for the rows, for a chunk of rows, and for a range of chunks. Readers group the last two.
CREATE TYPE madpca._kernel_sql AS (
    rows_sql       text,     -- a subquery of the group keys and other columns, read as r
    row_types      text[],   -- the definitions of those other columns
    chunk_columns  text[],   -- aggregates over a chunk of r, read as c
    range_select   text,     -- aggregates c into _moments
    range_clauses  text      -- any join or WHERE that follows c
);

-- One feature's deviations in a chunk.
CREATE TYPE madpca._chunk_column AS (deviations float8[], total float8, squares float8);
