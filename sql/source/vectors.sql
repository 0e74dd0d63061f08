-- Reading a column of any of pgvector's types as a vector.

-- Over the source t. The cast to any length fetches a TOASTed vector, which each use would fetch again.
CREATE OR REPLACE FUNCTION madpca._fetched_vector_sql(source madpca._source) RETURNS text
LANGUAGE sql STABLE
RETURN format('%s.vector(t.%I::%1$s.vector, -1, true)',
    madpca._extension_schema('vector'), (source).features[1].name);

-- The vector x, which must be NULL or as long as the source is wide.
CREATE OR REPLACE FUNCTION madpca._checked_vector_sql(source madpca._source, x text) RETURNS text
LANGUAGE sql STABLE
RETURN format(
    'CASE WHEN %1$s.vector_dims(%2$s) <> %3$s THEN madpca._refuse_shape(%2$s::real[], %3$s, %4$L)::%1$s.vector
          ELSE %2$s END', madpca._extension_schema('vector'), x, (source).width, (source).features[1].name);
