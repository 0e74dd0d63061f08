-- Reading, writing and dropping models.

-- Writers of one model take turns. Readers need no lock: they read a model in one statement.
CREATE OR REPLACE FUNCTION madpca._lock_model(name text) RETURNS void
LANGUAGE sql VOLATILE
RETURN pg_advisory_xact_lock(hashtextextended('madpca model ' || name, madpca._schema()::bigint));

CREATE OR REPLACE FUNCTION madpca._find_model(name text) RETURNS madpca._models
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_model madpca._models;
BEGIN
    SELECT * INTO found_model FROM madpca._models WHERE model = name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('model "%s" does not exist', name), HINT = coalesce(
            madpca._did_you_mean(madpca._nearest_names(name, ARRAY(SELECT model FROM madpca._models))),
            'The models are ' || madpca._list(nullif(ARRAY(SELECT model FROM madpca._models ORDER BY 1),
                '{}')) || '.',
            'There are no models yet.');
    END IF;
    RETURN found_model;
END $$;

-- The groups that have components, without their moments' bulk.
CREATE OR REPLACE FUNCTION madpca._read_model(
    name text, OUT model madpca._models, OUT fits madpca._fits[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    model := madpca._find_model(name);
    fits := ARRAY(
        SELECT ROW(f.model, f.group_number, f.group_key, f.n, f.rows_used, f.rows_dropped, f.mean, f.mean_residual,
            NULL,
            f.n_components, f.std_dev, f.scale, f.diagonal, f.total_variance, f.eigenvalues,
                f.components)::madpca._fits
        FROM madpca._fits f WHERE f.model = name AND f.n_components > 0 ORDER BY f.group_number);
END $$;

CREATE OR REPLACE FUNCTION madpca._stored_moments(name text) RETURNS madpca._moments[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM madpca._fits WHERE model = name AND n > 0 AND products IS NULL) THEN
        RAISE feature_not_supported USING HINT = 'Fit it again from the rows.',
            MESSAGE = format('model "%s" has no stored covariance to start from', name);
    END IF;
    RETURN ARRAY(
        SELECT ROW(group_key, n, rows_used, rows_dropped, mean, mean_residual, products, NULL, false)::madpca._moments
        FROM madpca._fits WHERE model = name ORDER BY group_number);
END $$;

CREATE OR REPLACE FUNCTION madpca._models_table() RETURNS oid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(NULL::madpca._models));

-- So that a call which could never store its model does not scan first.
CREATE OR REPLACE FUNCTION madpca._check_can_write() RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'cannot change models in a read-only transaction',
            HINT = 'moments writes nothing, and nor does fit in Python with the name None.';
    ELSIF NOT has_table_privilege(madpca._models_table(), 'INSERT') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied: %s may not change models',
            current_user),
            HINT = 'The role that installed madpca can allow it: grant_access(role, write => true).';
    END IF;
END $$;

-- Returns whether it replaced a model of that name.
CREATE OR REPLACE FUNCTION madpca._store(new madpca._models, fits madpca._fits[]) RETURNS boolean
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    existed boolean;
BEGIN
    DELETE FROM madpca._models WHERE model = new.model;
    existed := FOUND;
    INSERT INTO madpca._models SELECT new.*;
    -- In FROM, unnest would make two more copies of each.
    INSERT INTO madpca._fits SELECT (f).* FROM (SELECT unnest(fits)) AS each_fit(f);
    RETURN existed;
END $$;
