"""Everything runs as the caller, and no shortcut shows more than a plain SELECT would."""

import oracle
import psycopg
import pytest
from hostile import plant_traps
from support import SCHEMA, every_method, new_role, quoted

import madpca

pytestmark = pytest.mark.needs("superuser")
X = oracle.correlated(20_000, 2)
VISIBLE = X[1::2]


@pytest.fixture
def guest(lab):
    """Another role, who may write models and tables, and its connection."""
    lab.table("base", X)
    with new_role(lab.dsn) as (role, role_dsn), psycopg.connect(role_dsn, autocommit=True) as connection:
        lab.run(
            f"GRANT ALL ON SCHEMA {lab.schema} TO {role}; SELECT madpca.grant_access('{role}', write => true)"
        )
        connection.execute("SET parallel_setup_cost = 0")
        yield role, madpca.connect(connection, SCHEMA)


POLICY = "ALTER TABLE {0} ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON {0} USING (id % 2 = 0);"
SHOWS_THE_EVEN_ROWS = {
    "policy": "ALTER TABLE base RENAME TO t;" + POLICY.format("t") + "GRANT SELECT ON t TO {role}",
    "policy on a parent": "CREATE TABLE t (LIKE base) PARTITION BY HASH (id);"
    "CREATE TABLE p0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
    "CREATE TABLE p1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1); INSERT INTO t TABLE base;"
    + POLICY.format("t")
    + "GRANT SELECT ON t, p0 TO {role}",
    "policy that cannot run in a worker": "ALTER TABLE base RENAME TO t; ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
    "CREATE FUNCTION is_even(i int) RETURNS bool LANGUAGE plpgsql"
    " AS 'BEGIN RETURN i % 2 = 0; EXCEPTION WHEN division_by_zero THEN RETURN false; END';"
    "CREATE POLICY even ON t USING (is_even(id)); GRANT SELECT ON t TO {role}",
    "view of a hidden table": "CREATE VIEW t AS SELECT * FROM base WHERE id % 2 = 0; GRANT SELECT ON t TO {role}",
    "view that its owner's rights widen": "CREATE VIEW t AS SELECT * FROM base WHERE id % 2 = 0;"
    "ALTER TABLE base ENABLE ROW LEVEL SECURITY; GRANT SELECT ON t, base TO {role}",
    "some columns": "CREATE TABLE t AS SELECT *, 1 AS secret FROM base WHERE id % 2 = 0;"
    "GRANT SELECT (id, x1, x2) ON t TO {role}",
}


@every_method
@pytest.mark.parametrize("setup", SHOWS_THE_EVEN_ROWS.values(), ids=SHOWS_THE_EVEN_ROWS)
def test_a_role_fits_exactly_the_rows_it_can_select(lab, guest, method, setup):
    role, db = guest
    lab.run(setup.format(role=role))
    model = db.fit("m", "t", features=["x1", "x2"], method=method, memory_mb=8)
    oracle.assert_model(model, VISIBLE)
    assert model.apply("t", "out", keep="id") == len(VISIBLE)


@every_method
def test_what_a_role_cannot_select_it_cannot_fit(lab, guest, method):
    role, db = guest
    lab.run("CREATE VIEW v AS TABLE base; CREATE TABLE partly AS TABLE base")
    lab.run(f"GRANT SELECT ON base TO {role}; GRANT SELECT (x1) ON partly TO {role}")
    for source in ("v", "partly"):
        with pytest.raises(madpca.Error, match="permission denied"):
            db.moments(source, method=method)


def test_models_are_shared_only_by_a_grant(lab):
    lab.table("t", X[:9])
    lab.db.fit("m", "t")
    reads = [
        f"TABLE madpca.{name}" for name in ("models", "variance", "loadings", "features", "_fits", "_models")
    ]
    reads += ["SELECT madpca.project('m', '{1, 2}'::float8[])", "SELECT madpca.export_model('m')"]
    reads += ["SELECT madpca.apply('m', 't', 'out', replace => true)"]
    writes = [
        "SELECT madpca.fit('n', 't')",
        "SELECT madpca.update('m', 't')",
        "SELECT madpca.drop_model('m')",
    ]
    with new_role(lab.dsn) as (role, dsn), psycopg.connect(dsn, autocommit=True) as connection:

        def is_allowed(query):
            try:
                return bool(connection.execute(query.replace("madpca.", quoted(SCHEMA) + ".")))
            except psycopg.errors.InsufficientPrivilege:
                return False

        lab.run(f"GRANT ALL ON SCHEMA {lab.schema} TO {role}; GRANT SELECT ON t TO {role}")
        assert not any(map(is_allowed, reads + writes))
        lab.run(f"GRANT USAGE ON SCHEMA {quoted(SCHEMA)} TO {role}")
        assert not any(map(is_allowed, reads + writes))
        lab.run("SELECT madpca.grant_access($1)", role)
        assert all(map(is_allowed, reads))
        assert not any(map(is_allowed, writes))
        lab.run("SELECT madpca.grant_access($1, write => true)", role)
        assert all(map(is_allowed, writes))
        assert not is_allowed("SELECT madpca.uninstall(force => true)")
        lab.run("SELECT madpca.fit('m', 't'), madpca.grant_access($1)", role)
        assert all(map(is_allowed, reads))
        assert not is_allowed(writes[-1])


@every_method
@pytest.mark.parametrize("interface", ["sql", "python"])
def test_planted_objects_are_never_used(lab, method, interface):
    extra = {"g": ("text", "ab" * 20), "w": ("int", [1] * 40)}
    lab.table("t", X[:40] + 1e9, **extra)
    lab.table("arrays", X[:40], as_array=True, **extra)
    lab.run("CREATE VIEW joined AS SELECT a.* FROM t a JOIN t b USING (id)")
    plant_traps(lab)
    way = ("python" if method == "client" else interface, method)
    for source in ("t", "arrays", "joined"):
        for options in (
            {"exclude": ["w"]},
            {"group_by": ["g"], "weights": "w", "missing": "mean", "sample": 0.99},
        ):
            model = lab.fit(way, source, replace=True, **options)
            lab.call(interface, "apply", "m", source, "live", as_view=True, diagnostics=True)
            assert lab.call(interface, "apply", "m", source, "out", diagnostics=True, replace=True) == 40
            assert lab.call(interface, "inverse", "m", "out", "back", replace=True) == 40
            lab.call(interface, "refit", "m", "m", scale=True, replace=True)
            assert len(model.groups()[0].project([1, 2])) == len(model.groups()[0].variance()) == 2
            assert lab.db.import_model(model.to_json(), "copy", replace=True).name == "copy"
            lab.run("DROP VIEW live")
        assert lab.db.moments(source, exclude="w", method=method)[0].n == 40
