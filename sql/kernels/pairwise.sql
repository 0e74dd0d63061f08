-- The kernel "pairwise": one built-in sum for each pair of features.

CREATE OR REPLACE FUNCTION madpca._pairwise_kernel(plan madpca._plan, anchors madpca._group_values[])
RETURNS madpca._kernel_sql
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    terms CONSTANT text[] := madpca._deviation_terms(plan.source);
BEGIN
    RETURN madpca._sums_sql(plan, anchors, format('ARRAY[%s]', (
        SELECT string_agg(format('pg_catalog.sum(%s * %s)', a, b), ', ' ORDER BY i, j)
        FROM unnest(terms) WITH ORDINALITY AS a(a, i) JOIN unnest(terms) WITH ORDINALITY AS b(b, j) ON j <= i)));
END $$;
