-- Converting what version 0.1.0 made: views that hold a model's numbers, and filled columns that nothing guards.

CREATE OR REPLACE FUNCTION madpca._convert_view(view regclass) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v record;
    exposed text;
    -- Such a view reads the model with the rights of whoever queries it, and so far it needed none.
    left_out CONSTANT text := (
        SELECT string_agg(role, ', ') FROM pg_class c, madpca._grantees(c.oid, 'SELECT') AS role
        WHERE c.oid = view AND madpca._guards_its_rows(c)
          AND NOT has_table_privilege(role, madpca._models_table(), 'SELECT'));
BEGIN
    IF left_out IS NOT NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('it has security_invoker, so %s would first need grant_access', left_out);
    END IF;
    SELECT * INTO v FROM madpca._views() AS made WHERE made.view = _convert_view.view;
    PERFORM madpca._check_is_unedited(v.is_edited);
    PERFORM madpca._lock_model(v.recipe ->> 'model');
    PERFORM madpca._write_view(v.recipe ->> 'model', madpca._qualified(view), v.source,
        current_setting('search_path'), v.recipe, madpca._names(madpca._columns(view)));
    -- The upgrade cannot tell these grants from deliberate ones, so it leaves them.
    SELECT string_agg(role, ', ') INTO exposed FROM pg_class c, madpca._grantees(c.oid, 'SELECT') AS role
    WHERE c.oid = view AND role = ANY (madpca._default_grantees(c.relowner, c.relnamespace))
      AND NOT madpca._sees_all_of(role, v.source);
    IF exposed IS NOT NULL THEN
        RAISE WARNING '% is open to %, who may not see all of %', view, exposed, v.source::regclass
        USING HINT = 'If that came from default privileges, revoke it.';
    END IF;
END $$;

-- Of every role.
CREATE OR REPLACE FUNCTION madpca._outputs_to_upgrade() RETURNS SETOF regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT view FROM madpca._views() WHERE has_constants
    UNION ALL SELECT DISTINCT relation FROM madpca._all_links() WHERE digest IS NULL;
END $$;
