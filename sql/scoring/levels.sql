-- The parts of a scoring query. It is built in levels, each of which computes its terms once.

-- Beyond this many expressions, planning them takes longer than a loop loses.
CREATE OR REPLACE FUNCTION madpca._most_listed() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 4096;

-- A product goes forward from features to scores, or backward.
CREATE OR REPLACE FUNCTION madpca._output_count(s madpca._scorer, direction text) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN CASE direction WHEN 'forward' THEN (s).k ELSE (s).width END;

CREATE OR REPLACE FUNCTION madpca._series_of(template text, count integer) RETURNS madpca._series
LANGUAGE sql IMMUTABLE
RETURN ROW(madpca._numbered(template, count), template)::madpca._series;

-- As _each. The result has a template if all its operands do.
CREATE OR REPLACE FUNCTION madpca._combined(
    formula text, a madpca._series, b madpca._series DEFAULT NULL, c madpca._series DEFAULT NULL) RETURNS madpca._series
LANGUAGE sql STABLE
RETURN ROW(madpca._each(formula, (a).items, (b).items, (c).items),
    CASE WHEN num_nulls((a).template, (b).template, (c).template) = num_nulls((a).items, (b).items, (c).items)
         THEN format(formula, (a).template, (b).template, (c).template) END)::madpca._series;

-- The terms as one array.
CREATE OR REPLACE FUNCTION madpca._listed_sql(terms madpca._series) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN cardinality((terms).items) > madpca._most_listed() AND (terms).template IS NOT NULL
    THEN format('ARRAY(SELECT %s FROM pg_catalog.generate_series(1, %s) AS j)',
        replace((terms).template, '#', 'j'), cardinality((terms).items))
    ELSE format('ARRAY[%s]', madpca._commas((terms).items)) END;

CREATE OR REPLACE FUNCTION madpca._named(names text[], VARIADIC expressions text[]) RETURNS madpca._expression[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT e::madpca._expression FROM unnest(names, expressions) AS e);

CREATE OR REPLACE FUNCTION madpca._select_list(columns madpca._expression[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT format('%s AS %I', c.sql, c.name) FROM unnest(columns) AS c);

CREATE OR REPLACE FUNCTION madpca._with_terms(level madpca._level, items text[]) RETURNS madpca._level
LANGUAGE sql IMMUTABLE
RETURN ROW((level).from_sql, (level).passed, ROW(items, NULL))::madpca._level;

-- A new level, which computes the added columns and passes them on.
CREATE OR REPLACE FUNCTION madpca._next_level(s madpca._scorer, level madpca._level, added madpca._expression[])
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names CONSTANT text[] := ARRAY(SELECT name FROM unnest(level.passed || added));
BEGIN
    level.from_sql := madpca._fenced(madpca._select_list(level.passed || added), level.from_sql, s.fence) || ' r';
    level.passed := madpca._named(names, VARIADIC madpca._each('r.%s', names));
    RETURN level;
END $$;

-- A new level whose terms are these, read from the array r.name or from the columns r.name1, r.name2, ...
CREATE OR REPLACE FUNCTION madpca._level_of(s madpca._scorer, level madpca._level, name text, terms madpca._series)
RETURNS madpca._level
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    count CONSTANT integer := cardinality(terms.items);
BEGIN
    level.terms := madpca._series_of('r.' || name || CASE WHEN s.as_arrays THEN '[#]' ELSE '#' END, count);
    RETURN madpca._next_level(s, level, CASE WHEN s.as_arrays THEN madpca._named(ARRAY[name], madpca._listed_sql(terms))
        ELSE madpca._named(madpca._numbered(name || '#', count), VARIADIC terms.items) END);
END $$;
