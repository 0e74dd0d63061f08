-- The solver "gram". With z the standardized rows, z z' has the eigenvalues of z'z and is only rows x rows;
-- its eigenvectors combine the rows into the components.

-- The rows and the components each exist about eight times over as they are packed, copied and solved.
CREATE OR REPLACE FUNCTION madpca._gram_mb(plan madpca._plan, rows float8, groups float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 64 * ((plan).source.width + 4.0) / 2 ^ 20 * (rows + least(rows, (plan).options.n_components * groups))
    + groups * madpca._summary_mb(plan);

CREATE OR REPLACE FUNCTION madpca._assess_gram(surveyed madpca._plan, OUT verdict madpca._verdict)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plan CONSTANT madpca._plan := madpca._with_wide_method(surveyed);
    width CONSTANT integer := (plan).source.width;
    in_sql CONSTANT boolean := madpca._in_plain_sql(plan);
    most_in_vector CONSTANT integer := 16000;
    most_rows CONSTANT bigint := madpca._data_mb(plan.options) / madpca._gram_mb(plan, 1, 0) * 2 + 1;
    source madpca._source := plan.source;
    counted record;
    needed_mb float8;
BEGIN
    -- The planner's estimate can be far off, so the rows are counted, without their features.
    source.is_array := false;
    source.features[1].value_sql := '0';
    source.features := source.features[1:1];
    SELECT coalesce(sum(n), 0)::float8 AS total, coalesce(max(n), 0) AS largest, count(*) AS groups INTO counted
    FROM madpca._query(source.caller_path, format(
        'SELECT pg_catalog.count(*) FROM (SELECT * FROM %s r LIMIT %s) r%s',
        madpca._rows_sql(source), most_rows + 1, madpca._group_by_sql(source)), workers => 0) AS q(n bigint);
    needed_mb := madpca._gram_mb(plan, counted.total, counted.groups);

    verdict.obstacle := CASE
        WHEN cardinality(plan.widths) > 1 THEN 'the solver gram needs arrays of one length in all the groups'
        WHEN needed_mb > madpca._data_mb(plan.options) THEN format(
            'the solver gram needs about %s MB for %s%s rows of %s features, but %s', ceil(needed_mb),
            CASE WHEN counted.total > most_rows THEN 'at least ' END, counted.total, width,
            madpca._allowance(plan.options))
        WHEN in_sql AND counted.largest > madpca._most_in_plpgsql() THEN format(
            'without NumPy the solver gram takes at most %s rows, not %s', madpca._most_in_plpgsql(), counted.largest)
        WHEN in_sql AND width > most_in_vector AND madpca._is_sparse(plan.source) THEN format(
            'without NumPy the solver gram takes a sparsevec of at most %s dimensions', most_in_vector)
    END;
    -- In PL/pgSQL it takes a microsecond per cube of the rows, but from SQL without NumPy there is no other solver
    -- for this width.
    verdict.is_best := (plan).options.solved_in_server AND NOT madpca._has_numpy()
        OR counted.largest <= CASE WHEN in_sql THEN width / 10 ELSE width / 4 END;
END $$;

-- A query of each group's key, and of all its rows as one value: bytes, or for plain SQL an array.
CREATE OR REPLACE FUNCTION madpca._whole_groups_sql(plan madpca._plan) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wide CONSTANT record := madpca._wide_rows(plan);
BEGIN
    RETURN format('SELECT %s::pg_catalog.text, %s FROM %s r %s HAVING pg_catalog.count(*) > 0 %s',
        madpca._group_key_sql(plan.source, 'r'),
        CASE WHEN madpca._in_plain_sql(plan) THEN 'NULL::pg_catalog.bytea,
                pg_catalog.array_replace(pg_catalog.array_agg(r.x)::double precision[], NULL, ''NaN'')'
            ELSE wide.pack_sql || ', NULL::double precision[]' END,
        wide.rows_sql, madpca._group_by_sql(plan.source, 'r'), madpca._order_by_sql(plan.source, 'r'));
END $$;

-- The groups stay in a cursor, which goes to disk beyond work_mem, until they are solved.
CREATE OR REPLACE FUNCTION madpca._read_gram(plan madpca._plan) RETURNS madpca._reading
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET work_mem = '4MB' SET hash_mem_multiplier = 1 AS $$
DECLARE
    layout CONSTANT madpca._row_layout := madpca._layout(plan);
    query CONSTANT text := madpca._whole_groups_sql(plan);
    moments madpca._moments[] := '{}';
    groups refcursor;
    whole record;
    summary float8[];
BEGIN
    PERFORM set_config('work_mem', madpca._work_mem(plan), true);
    OPEN groups SCROLL FOR SELECT * FROM madpca._query((plan).source.caller_path, query, workers => 0)
        AS q(key text, block bytea, x float8[]);
    LOOP
        FETCH groups INTO whole;
        EXIT WHEN NOT FOUND;
        IF madpca._in_plain_sql(plan) THEN
            summary := madpca._summary_in_sql(whole.x, layout);
        ELSE
            EXECUTE 'SELECT madpca._numpy_summary(madpca._numpy_summarize(NULL, $1, $2))'
            INTO summary USING whole.block, to_json(layout);
        END IF;
        moments := moments || madpca._moments_from_vector(whole.key::jsonb, summary, layout.width, is_summary => true);
    END LOOP;
    RETURN ROW(madpca._checked_moments(plan, moments), NULL, NULL, groups)::madpca._reading;
END $$;

CREATE OR REPLACE FUNCTION madpca._solve_gram(
    plan madpca._plan, options madpca._options, moments madpca._moments[], held bytea, rows_cursor refcursor)
RETURNS madpca._solved
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET extra_float_digits = 3 AS $$
DECLARE
    layout CONSTANT madpca._row_layout := madpca._layout(plan);
    solutions float8[] := '{}';
    solution float8[];
    recipe madpca._recipe;
    key text;
    block bytea;
    x float8[];
    entry float8;
BEGIN
    MOVE ABSOLUTE 0 FROM rows_cursor;
    FOR i IN 1 .. cardinality(moments) LOOP
        FETCH rows_cursor INTO key, block, x;
        recipe := madpca._recipe_of(moments[i], options);
        CONTINUE WHEN recipe IS NULL;
        IF madpca._in_plain_sql(plan) THEN
            solution := madpca._gram_in_sql(x, layout, recipe, madpca._scaling_of(moments[i], options));
        ELSE
            EXECUTE 'SELECT madpca._numpy_solve_rows($1, $2, $3)'
            INTO solution USING block, to_json(layout), to_json(recipe);
        END IF;
        -- Only a single element is appended in place. The first group is quicker to copy.
        IF cardinality(solutions) = 0 THEN
            solutions := solution;
        ELSE
            FOREACH entry IN ARRAY solution LOOP
                solutions := solutions || entry;
            END LOOP;
        END IF;
    END LOOP;
    CLOSE rows_cursor;
    RETURN ROW(solutions, NULL, NULL)::madpca._solved;
END $$;

CREATE OR REPLACE FUNCTION madpca._brief_gram(plan madpca._plan) RETURNS jsonb
LANGUAGE sql STABLE
RETURN jsonb_build_object('query', madpca._whole_groups_sql(plan));
