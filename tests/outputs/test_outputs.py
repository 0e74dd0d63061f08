"""What replace keeps and refuses, and who can read an output."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, every_interface, new_role

X = oracle.correlated(20, 3)
SETTINGS = """
    SELECT relacl::text, reloptions, relrowsecurity, relforcerowsecurity, obj_description(oid, 'pg_class'),
        ARRAY(SELECT pg_describe_object(classid, objid, objsubid) FROM pg_depend WHERE refobjid = c.oid ORDER BY 1),
        ARRAY(SELECT (attacl, attnotnull, attstattarget)::text FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum)
    FROM pg_class c WHERE oid = 'out'::regclass"""
TOUCHES = [
    "CREATE INDEX ON out (pc1)",
    "GRANT SELECT ON out TO PUBLIC",
    "GRANT SELECT (id) ON out TO PUBLIC",
    "ALTER TABLE out ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
    "CREATE POLICY seen ON out FOR SELECT USING (true)",
    "CREATE VIEW above AS TABLE out",
    "COMMENT ON TABLE out IS 'mine'",
    "ALTER TABLE out SET (fillfactor = 50)",
    "ALTER TABLE out ALTER id SET NOT NULL",
    "ALTER TABLE out ALTER pc1 SET STATISTICS 7",
]


@pytest.fixture
def model(lab):
    lab.table("t", X)
    lab.run("CREATE TABLE few AS SELECT * FROM t WHERE id <= 5")
    return lab.db.fit("m", "t", n_components=2)


@pytest.mark.parametrize("touch", TOUCHES)
def test_replace_keeps_what_was_set_on_a_table(lab, model, touch):
    with lab.connection.transaction():
        model.apply("t", "out")
        lab.run(touch)
        before = lab.rows(SETTINGS)
        for _ in range(2):
            assert model.apply("few", "out", replace=True) == 5
    assert lab.rows(SETTINGS) == before
    assert_allclose(lab.matrix("SELECT pc1, pc2 FROM out ORDER BY id"), oracle.pca(X).scores[:5, :2])
    assert lab.value("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()") == 3


def test_replace_keeps_what_was_set_on_a_view(lab, model):
    model.apply("t", "out", as_view=True)
    lab.run(
        "GRANT SELECT ON out TO PUBLIC; ALTER VIEW out SET (security_barrier); CREATE VIEW above AS TABLE out"
    )
    model.apply("few", "out", as_view=True, replace=True)
    assert lab.rows(SETTINGS)[0][1] == ["security_barrier=true"]
    assert lab.value("SELECT has_table_privilege('public', 'out', 'SELECT')")
    assert lab.value("SELECT count(*) FROM above") == 5


def test_a_failed_refill_keeps_the_old_rows(lab, model):
    model.apply("few", "out")
    lab.run("ALTER TABLE out ADD CHECK (id <= 5)")
    with pytest.raises(ERRORS, match="violates check constraint"):
        model.apply("t", "out", replace=True)
    assert lab.value("SELECT count(*) FROM out") == 5


def test_other_columns_make_a_new_table_unless_something_depends_on_it(lab, model):
    model.apply("t", "out")
    lab.run("CREATE INDEX ON out (id); CREATE VIEW above AS TABLE out")
    with pytest.raises(ERRORS, match="with other columns, because other objects depend on it"):
        model.apply("t", "out", n_components=1, replace=True)
    lab.run("DROP VIEW above")
    model.apply("t", "out", n_components=1, replace=True)
    assert lab.columns("out") == ["id", "pc1"]
    assert lab.noticed("made anew, without its grants")


@every_interface
@pytest.mark.parametrize(
    "setup",
    [
        "ALTER TABLE t RENAME TO mine",
        "CREATE TABLE mine AS TABLE scores",
        "CREATE TABLE mine (LIKE scores INCLUDING ALL); INSERT INTO mine TABLE scores",
        "CREATE VIEW mine AS TABLE t",
    ],
)
def test_replace_takes_only_what_madpca_made(lab, model, interface, setup):
    model.apply("t", "scores")
    lab.run(setup)
    before = lab.rows("TABLE mine")
    for function, source in (("inverse", "scores"), ("apply", "few")):
        with pytest.raises(ERRORS, match="not a table or view that apply or inverse made"):
            lab.call(interface, function, "m", source, "mine", replace=True)
    assert lab.rows("TABLE mine") == before


def test_replace_spares_an_output_that_others_need(lab, model):
    model.apply("t", "out", keep=["id", "x1", "x2", "x3"])
    lab.run("CREATE VIEW over_out AS SELECT id, x1, x2, x3 FROM out")
    with pytest.raises(ERRORS, match=r"The source, .*over_out, reads it"):
        model.apply("over_out", "out", keep=["id", "x1", "x2", "x3"], replace=True)
    lab.run(
        "ALTER TABLE out ADD PRIMARY KEY (id); CREATE TABLE notes (id int REFERENCES out ON DELETE CASCADE)"
    )
    with pytest.raises(ERRORS, match="notes refers to its rows"):
        model.apply("t", "out", keep=["id", "x1", "x2", "x3"], replace=True)


def test_a_renamed_or_temporary_output_can_be_replaced(lab, model):
    model.apply("t", "out")
    model.apply("t", "pg_temp.passing")
    lab.run("ALTER TABLE out RENAME TO renamed; CREATE INDEX ON passing (id)")
    assert [model.apply("few", name, replace=True) for name in ("renamed", "passing")] == [5, 5]


WRITERS = {
    "table": "apply('m', 't', 'out')",
    "view": "apply('m', 't', 'out', as_view => true)",
    "pca_train": "pca_train('t', 'out', 'id', 2)",
    "pca_project": "pca_project('t', 'pc', 'first', 'id', 'out')",
    "covariance": "covariance('t', 'out')",
}
HIDINGS = {
    "nothing": "",
    "rows": "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
    "columns": "REVOKE ALL ON t FROM {role}; GRANT SELECT (id) ON t TO {role}",
    "a view's rows": "ALTER TABLE t RENAME TO u; CREATE VIEW t AS SELECT * FROM u WHERE current_user <> '{role}'",
}


@pytest.fixture
def web(lab, model):
    """A role to which default privileges open every new table of the schema."""
    with new_role(lab.dsn) as (role, _):
        lab.run(f"GRANT USAGE ON SCHEMA {lab.schema} TO {role}; GRANT SELECT ON t, few TO {role}")
        lab.run(f"ALTER DEFAULT PRIVILEGES IN SCHEMA {lab.schema} GRANT ALL ON TABLES TO {role}")
        yield role


def can_read(lab, role):
    return lab.value("SELECT has_any_column_privilege($1, 'out', 'SELECT')", role)


@pytest.mark.needs("superuser")
@pytest.mark.parametrize("hidden", HIDINGS)
@pytest.mark.parametrize("writer", WRITERS)
def test_default_privileges_show_no_more_than_the_source_does(lab, web, writer, hidden):
    lab.run("SELECT madpca.export_madlib('m', 'pc');" + HIDINGS[hidden].format(role=web))
    assert not lab.value("SELECT has_table_privilege($1, 'pc', 'SELECT')", web)
    lab.run(f"SELECT madpca.{WRITERS[writer]}")
    assert can_read(lab, web) == (hidden == "nothing")
    assert lab.noticed(f"out. has no default privileges for {web}") == (hidden != "nothing")


@pytest.mark.needs("superuser")
@pytest.mark.parametrize("as_view", [False, True], ids=["table", "view"])
def test_replace_checks_default_privileges_again_and_keeps_grants(lab, model, web, as_view):
    model.apply("t", "out", as_view=as_view)
    lab.run("CREATE VIEW above AS TABLE out; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    assert can_read(lab, web)
    model.apply("t", "out", as_view=as_view, replace=True)
    assert not can_read(lab, web)
    lab.run(f"GRANT SELECT ON out TO {web}")
    model.apply("t", "out", as_view=as_view, replace=True)
    assert can_read(lab, web)


@pytest.mark.parametrize(("type_", "width"), [("real", 3), ("real", 1100), ("smallint", 1500)])
def test_inverse_gives_columns_of_the_sources_type(lab, type_, width):
    x = np.random.default_rng(0).integers(-99, 99, (4, width))
    lab.run(f"CREATE TABLE t (id int, {', '.join(f'x{j} {type_}' for j in range(width))})")
    lab.run(f"INSERT INTO t VALUES {', '.join(str((i, *row)) for i, row in enumerate(x.tolist()))}")
    model = lab.db.fit("m", "t", n_components=3)
    model.apply("t", "scores")
    model.inverse("scores", "back")
    assert lab.value("SELECT pg_typeof(x0)::text FROM back") == type_
    assert_allclose(lab.matrix("SELECT * FROM back ORDER BY id")[:, 1:], x, atol=1e-5)


@pytest.mark.needs("superuser")
@pytest.mark.parametrize(
    "closing", ["ALTER TABLE out ENABLE ROW LEVEL SECURITY", "REVOKE ALL ON out FROM {}"]
)
def test_an_output_with_other_columns_stays_closed(lab, model, web, closing):
    model.apply("t", "out")
    lab.run(closing.format(web))
    for options in ({"diagnostics": True}, {"diagnostics": True}, {"as_view": True}, {}):
        model.apply("t", "out", replace=True, **options)
        assert not can_read(lab, web)


def test_replace_loses_no_added_column(lab, model):
    model.apply("t", "out")
    lab.run("ALTER TABLE out ADD note text")
    with pytest.raises(ERRORS, match='would lose the added column "note"'):
        model.apply("t", "out", replace=True)


def test_inverse_refuses_the_scores_of_other_numbers(lab, model):
    model.apply("t", "scores")
    lab.run(
        "SELECT madpca.refit('m', 'whole', n_components => 3); SELECT madpca.refit('m', 'scaled', scale => true)"
    )
    assert lab.db.model("whole").inverse("scores", "back") == 20
    with pytest.raises(ERRORS, match='holds scores of model "m", not of "scaled"'):
        lab.db.model("scaled").inverse("scores", "back", replace=True)
    with pytest.raises(ERRORS, match="as it was before it changed"):
        model.update("few").inverse("scores", "back", replace=True)
