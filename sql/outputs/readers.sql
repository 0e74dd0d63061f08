-- Which models read a column. Scores must never take the place of their input.

-- The features and then the groups.
CREATE OR REPLACE FUNCTION madpca._input_names(model madpca._models) RETURNS text[]
LANGUAGE sql STABLE
RETURN (model).columns || ARRAY(SELECT jsonb_array_elements_text((model).options -> 'group_by'));

CREATE OR REPLACE FUNCTION madpca._link_inputs(link madpca._link) RETURNS text[]
LANGUAGE sql STABLE
RETURN coalesce((link).inputs,
    (SELECT madpca._input_names(m) FROM madpca._models m WHERE m.model = (link).model));

-- The named columns, with each generated one replaced by those that it is computed from.
-- They are read from the stored expression, because pg_depend records them differently in each version.
CREATE OR REPLACE FUNCTION madpca._base_columns(relation oid, names text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT base.attname::text COLLATE "default"
        FROM pg_attribute a
        LEFT JOIN pg_attrdef d ON d.adrelid = relation AND d.adnum = a.attnum AND a.attgenerated <> ''
        LEFT JOIN regexp_matches(d.adbin::text, ':varattno ([0-9]+)', 'g') AS used ON true
        JOIN pg_attribute base ON base.attrelid = relation AND base.attnum = coalesce(used[1]::int2, a.attnum)
        WHERE a.attrelid = relation AND a.attname::text = ANY (names) AND base.attgenerated = '' ORDER BY 1);
END $$;

-- The table and those that share rows with it.
CREATE OR REPLACE FUNCTION madpca._relatives(relation oid) RETURNS SETOF oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE ancestors(member) AS (
        SELECT relation UNION SELECT inhparent FROM ancestors JOIN pg_inherits ON inhrelid = member)
    SELECT member FROM ancestors UNION SELECT oid FROM madpca._family(relation);
END $$;

-- The columns of a view that may depend on the column of that name in one of its sources: all of them, unless
-- the view only passes it on. Then its name stands once in the definition, as that of an output column.
CREATE OR REPLACE FUNCTION madpca._view_columns_from(view oid, source_column name) RETURNS SETOF name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns CONSTANT name[] := ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = view AND attnum > 0);
    mentions CONSTANT bigint := (
        SELECT count(*) FROM regexp_matches(pg_get_viewdef(view),
            '''[^'']*''|(?:"[^"]*")+|[[:alnum:]_$]+', 'g') AS word WHERE word[1] = quote_ident(source_column));
BEGIN
    RETURN QUERY SELECT c FROM unnest(columns) AS c
    WHERE c = source_column OR mentions <> 1 OR source_column <> ALL (columns);
END $$;

-- The models that were fitted on the column, directly or through views.
CREATE OR REPLACE FUNCTION madpca._fitted_on(relation oid, column_name name) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE reached(member, name) AS (
        SELECT r, column_name FROM madpca._relatives(relation) AS r
        UNION
        SELECT w.ev_class, derived
        FROM reached
        JOIN pg_attribute a ON a.attrelid = member AND a.attname = name
        JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = member AND d.refobjsubid = a.attnum
        JOIN pg_rewrite w ON w.tableoid = d.classid AND w.oid = d.objid AND w.rulename = '_RETURN',
            madpca._view_columns_from(w.ev_class, name) AS derived)
    SELECT m.model FROM reached JOIN madpca._models m ON m.source = madpca._qualified(member)
    WHERE name::text = ANY (
        madpca._base_columns(member, madpca._input_names(m) || (m.options ->> 'weights')));
END $$;

-- A model has only the names of its source and its columns. These are the models whose input the column may be,
-- after a rename: their source is gone and this table has their columns, or their array is gone from this table.
CREATE OR REPLACE FUNCTION madpca._maybe_fitted_on(relation oid, column_name text) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns CONSTANT madpca._column[] := madpca._columns(relation);
    names CONSTANT text[] := madpca._names(columns);
    declared_type CONSTANT text := (SELECT c.type FROM unnest(columns) AS c WHERE c.name = column_name);
BEGIN
    RETURN QUERY
    SELECT m.model FROM madpca._models m, madpca._input_names(m) AS inputs
    WHERE column_name = ANY (inputs) AND inputs <@ names
            AND NOT EXISTS (SELECT FROM pg_class c WHERE madpca._qualified(c.oid) = m.source)
        OR m.source = madpca._qualified(relation) AND m.is_array AND NOT m.columns <@ names
            AND coalesce(m.column_types[1], declared_type) = declared_type;
END $$;

-- Before a column takes the scores of a model that it does not hold yet. Even an empty one may not be the input of a
-- filled column, whose triggers would fire before its own.
CREATE OR REPLACE FUNCTION madpca._check_is_no_input(relation regclass, name text, overwrite boolean) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    readers CONSTANT text[] := ARRAY(
        SELECT l.model FROM madpca._relatives(relation) AS r, madpca._links(r) l
        WHERE NOT l.is_inherited AND name = ANY (madpca._base_columns(r, madpca._link_inputs(l)))
        UNION SELECT madpca._fitted_on(relation, name::name) WHERE overwrite
        UNION SELECT madpca._maybe_fitted_on(relation, name)
        WHERE overwrite AND (madpca._link_of(relation, name)).id IS NULL
        ORDER BY 1);
BEGIN
    IF readers <> '{}' THEN
        RAISE invalid_parameter_value USING HINT = 'Choose another column: madpca never overwrites a model''s input.',
            MESSAGE = format('column "%s" of %s is an input of model %s', name, relation, madpca._list(readers));
    END IF;
END $$;
