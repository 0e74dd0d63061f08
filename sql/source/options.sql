-- The options of fit and its relatives: their defaults, and their checks.

CREATE OR REPLACE FUNCTION madpca._check_option(holds boolean, name text, value anyelement, wanted text)
RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT holds THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            '%s must be %s, not %s', name, wanted, coalesce(to_jsonb(value)::text, 'NULL'));
    END IF;
END $$;

-- Fills in the defaults and checks the values. A NULL option is one that was not given.
CREATE OR REPLACE FUNCTION madpca._read_options(given jsonb) RETURNS madpca._options
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    defaults CONSTANT jsonb := '{"center": true, "scale": false, "whiten": false, "ddof": 1, "group_by": [],
                                 "exclude": [], "method": "auto", "solver": "auto", "memory_mb": 1024,
                                 "solved_in_server": true, "keeps_rows": false, "called": "fit", "progress": false}';
    o madpca._options;
BEGIN
    PERFORM madpca._check_option(given ->> 'n_components' ~ '^-?[0-9]+$',
        'n_components', given -> 'n_components', 'a whole number (use variance for a share)');
    PERFORM madpca._check_option(given ->> 'extra_passes' ~ '^-?[0-9]+$',
        'extra_passes', given -> 'extra_passes', 'a whole number');
    o := jsonb_populate_record(o, defaults || jsonb_strip_nulls(given));
    PERFORM
        madpca._check_option(o.n_components >= 1, 'n_components', o.n_components, 'at least 1'),
        madpca._check_option(o.variance > 0 AND o.variance <= 1, 'variance', o.variance, 'in (0, 1]'),
        madpca._check_option(o.sample > 0 AND o.sample <= 1, 'sample', o.sample, 'in (0, 1]'),
        madpca._check_option(o.ddof >= 0, 'ddof', o.ddof, 'at least 0'),
        madpca._check_option(o.memory_mb >= 8, 'memory_mb', o.memory_mb, 'at least 8'),
        madpca._check_option(cardinality(o.features) > 0, 'features', o.features, 'at least one column'),
        madpca._check_option(o.missing IN ('drop', 'mean', 'error'),
            'missing', o.missing, 'drop, mean or error'),
        madpca._check_option(o.extra_passes >= 0, 'extra_passes', o.extra_passes, 'at least 0');
    PERFORM madpca._check_option(kind IN (SELECT name FROM madpca._kinds()), 'a kind of feature', kind, 'a known one')
    FROM jsonb_each_text(o.kinds) AS named(column_name, kind);
    RETURN o;
END $$;

-- The advice, or NULL if the function that was called lacks the option that it names.
CREATE OR REPLACE FUNCTION madpca._if_offered(options madpca._options, option text, advice text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT advice FROM pg_proc
            WHERE proname = options.called::name AND pronamespace = madpca._schema() AND option = ANY (proargnames[:pronargs])
            LIMIT 1);
END $$;

-- The options that define a model, as opposed to how its rows were read.
CREATE OR REPLACE FUNCTION madpca._model_options(options madpca._options) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN jsonb_strip_nulls(to_jsonb(options)) - '{features, exclude, method, solver, column_bits, memory_mb,
        solved_in_server, keeps_rows, called, progress}'::text[];
END $$;
