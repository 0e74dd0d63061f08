"""A view from apply reads its model when it is queried."""

import re

import numpy as np
import oracle
import psycopg
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, SCHEMA, new_role, quoted

NARROW, WIDE = oracle.correlated(70, 4), oracle.correlated(70, 60)
DEFINITION = "SELECT ev_action::text FROM pg_rewrite WHERE ev_class = 'live'::regclass"
FORMS = [
    "columns",
    "grouped",
    "array",
    "grouped arrays",
    "many weights",
    pytest.param("vector", marks=pytest.mark.needs("vector")),
]


def make_table(lab, form):
    """The table t, of which the first 70 rows are whole. Returns them, and the options that fit needs."""
    x = WIDE if form in ("many weights", "vector") else NARROW
    is_array = form not in ("columns", "grouped")
    lab.table("t", x, as_array=is_array, g=("text", "a" * len(x)))
    if form == "vector":
        lab.run('ALTER TABLE t ALTER x TYPE "Ext".vector(60) USING x::"Ext".vector')
        x = x.astype(np.float32).astype(float)
    lab.run("CREATE VIEW whole AS SELECT * FROM t WHERE id <= 70; INSERT INTO t (id, g) VALUES (71, 'a')")
    return x, {"group_by": ["g"]} if "grouped" in form else {}


def expected(x, k, whiten=False, missing=None, **options):
    """The scores, errors and T2 of the rows, and of one more whose values are all missing."""
    found = oracle.pca(x, **options)
    gap = np.zeros(x.shape[1]) if options.get("center", True) else x.mean(axis=0)
    gap = gap @ found.components.T if missing else np.full(len(found.eigenvalues), np.nan)
    every = np.vstack([found.scores, gap])
    white = every[:, :k] / np.sqrt(found.eigenvalues[:k])
    return white if whiten else every[:, :k], (every[:, k:] ** 2).sum(axis=1), (white**2).sum(axis=1)


@pytest.mark.parametrize("diagnostics", [False, True], ids=["scores", "diagnostics"])
@pytest.mark.parametrize("form", FORMS)
def test_a_view_follows_any_options_without_being_rewritten(lab, form, diagnostics):
    x, fixed = make_table(lab, form)
    k = 26 if form == "many weights" else 2  # which takes two joins
    lab.db.fit("m", "whole", n_components=k, **fixed).apply(
        "t", "live", keep="id", layout="array", diagnostics=diagnostics, as_view=True
    )
    definition = lab.value(DEFINITION)
    if form == "columns" and not diagnostics:
        lab.force_parallel()
    for count, options in (
        (k, {"scale": True, "whiten": True}),
        (k, {"center": False, "missing": "mean"}),
        (k + 1, {"whiten": True, "missing": "mean", "ddof": 0}),
        (k - 1, {"missing": "mean"}),
    ):
        model = lab.db.fit("m", "whole", n_components=count, replace=True, **options, **fixed)
        scores, errors, t2 = expected(x, count, **options)
        close = {"rtol": 1e-4, "atol": 1e-4 * np.nanmax(abs(scores))} if form == "vector" else {"atol": 1e-8}
        assert_allclose(lab.matrix("SELECT scores FROM live ORDER BY id"), scores, **close)
        if diagnostics:
            found = lab.matrix("SELECT reconstruction_error, t2 FROM live ORDER BY id")
            assert_allclose(found, np.c_[errors, t2], **close)
            model.apply("t", "written", keep="id", diagnostics=True, replace=True)
            flags = "SELECT is_outlier FROM {} ORDER BY id"
            assert lab.rows(flags.format("live")) == lab.rows(flags.format("written"))
    assert lab.value(DEFINITION) == definition


@pytest.mark.parametrize("form", FORMS)
def test_the_catalogs_hold_none_of_the_models_numbers(lab, form):
    _, fixed = make_table(lab, form)
    lab.db.fit("m", "whole", n_components=2, scale=True, **fixed).apply(
        "t", "live", diagnostics=True, as_view=True
    )
    text = lab.value("SELECT pg_get_viewdef('live')")
    recipe = bytes.fromhex(re.search(r"_made_by_apply\('(\w+)'", text)[1]).decode()
    assert set(re.findall(r"\d\.\d+", text + recipe)) == {
        "3.003",
        "0.01",
    }  # a guard against underflow, and alpha


def test_a_view_matches_one_group_after_the_model_gains_a_like_key(lab):
    lab.table("t", NARROW, g=("text", "1" * 70))
    lab.run("CREATE VIEW u AS SELECT id, x1, x2, x3, x4, g::int FROM t")
    lab.run("CREATE VIEW more AS SELECT 2 * x1 AS x1, x2, x3, x4, '01' AS g FROM t")
    model = lab.db.fit("m", "t", group_by="g")
    model.apply("u", "live", as_view=True)
    model.update("more")
    assert_allclose(lab.matrix("SELECT pc1, pc2 FROM live ORDER BY id"), oracle.pca(NARROW).scores[:, :2])


def test_a_view_of_a_vanished_model_says_so(lab):
    lab.table("t", NARROW)
    lab.db.fit("m", "t").apply("t", "live", as_view=True)
    lab.run("CREATE VIEW no_mark AS SELECT 1 WHERE madpca._made_by_apply('0'); DELETE FROM madpca._models")
    lab.db.fit("other", "t").update("t")
    with pytest.raises(ERRORS, match='model "m", which this view reads, does not exist'):
        lab.run("TABLE live")


@pytest.fixture
def other(lab):
    """A role that may use the lab's schema, and its connection."""
    with new_role(lab.dsn) as (role, dsn), psycopg.connect(dsn, autocommit=True) as connection:
        lab.run(f"GRANT ALL ON SCHEMA {lab.schema} TO {role}")
        yield role, connection


@pytest.mark.needs("superuser")
@pytest.mark.parametrize("form", FORMS)
def test_a_role_needs_only_select_on_the_view(lab, other, form):
    role, connection = other
    _, fixed = make_table(lab, form)
    model = lab.db.fit("m", "whole", n_components=2, **fixed)
    model.apply("t", "live", keep="id", layout="array", diagnostics=True, as_view=True)
    lab.run(f"GRANT SELECT ON live TO {role}")
    for k in (2, 3):
        model.refit("m", n_components=k, replace=True)
        assert connection.execute("TABLE live ORDER BY id").fetchall() == lab.rows("TABLE live ORDER BY id")


@pytest.mark.needs("superuser")
def test_a_readers_view_never_stops_a_change(lab, other):
    role, connection = other
    lab.table("t", NARROW)
    model = lab.db.fit("m", "t", n_components=2)
    lab.run(f"GRANT SELECT ON t TO {role}; SELECT madpca.grant_access('{role}')")
    connection.execute(f"SELECT {quoted(SCHEMA)}.apply('m', 't', 'live', as_view => true)")
    scores = "SELECT pc1, pc2 FROM live ORDER BY id"

    lab.run("CREATE VIEW more AS SELECT x1 * 3 AS x1, x2, x3, x4 FROM t")
    model.update("more")
    both = oracle.pca(np.vstack([NARROW, NARROW * [3, 1, 1, 1]])).scores[:70]
    assert_allclose(connection.execute(scores).fetchall(), both[:, :2])
    model.refit("m", n_components=1, replace=True)
    assert_allclose(lab.matrix(scores), np.c_[both[:, 0], np.full(70, np.nan)])
    lab.db.fit("m", "t", features=["x4", "x3", "x2", "x1"], replace=True)
    with pytest.raises(ERRORS, match="has other features, groups or precision than this view was made for"):
        connection.execute(scores)
    lab.run(f"SELECT madpca.revoke_access('{role}')")
    lab.db.model("m").update("more")
    lab.db.drop("m")


def test_the_owners_view_takes_other_features(lab):
    lab.table("t", NARROW)
    lab.db.fit("m", "t", n_components=1).apply("t", "live", keep="id", as_view=True)
    lab.db.fit("m", "t", features=["x3", "x1"], replace=True)
    assert_allclose(lab.matrix("SELECT pc1, pc2 FROM live ORDER BY id"), oracle.pca(NARROW[:, [2, 0]]).scores)


@pytest.mark.parametrize("center", [True, False])
def test_a_view_of_columns_keeps_its_digits_and_follows_a_model_that_fills_gaps(lab, center):
    x = NARROW + 1.7e12 * center
    lab.table("t", x)
    lab.db.fit("m", "t", center=center).apply("t", "live", as_view=True)
    model = lab.db.fit("m", "t", center=center, missing="mean", replace=True)
    odd = [[None, *x[0, 1:]], [float("nan"), *x[1, 1:]], [1e-320, 0, 0, 0]]
    for i, row in enumerate(odd):
        lab.run("INSERT INTO t VALUES ($1, $2, $3, $4, $5)", 71 + i, *(v and float(v) for v in row))
    found = lab.matrix("SELECT pc1, pc2, pc3, pc4 FROM live ORDER BY id")
    assert_allclose(found[:70], oracle.pca(x, center=center).scores, atol=1e-10)
    assert_allclose(found[70:], model.transform(odd), atol=1e-10)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("^(.*);$", r"SELECT * FROM (\1) AS v WHERE id::text < '2'"),
        (";$", " AND c1 < 9"),
        (r"\S*c1 AS id", "0 AS id"),
    ],
)
def test_a_view_that_was_edited_is_never_written_again(lab, old, new):
    lab.table("t", NARROW)
    model = lab.db.fit("m", "t", n_components=1)
    model.apply("t", "live", as_view=True)
    edited = re.sub(old, new, lab.value("SELECT pg_get_viewdef('live')"), count=1, flags=re.DOTALL)
    lab.connection.execute(f"CREATE OR REPLACE VIEW live AS {edited}")
    with pytest.raises(ERRORS, match="could not follow: its definition was edited"):
        model.refit("m", n_components=2, replace=True)
    with pytest.raises(ERRORS, match="not a table or view that apply or inverse made"):
        model.apply("t", "live", as_view=True, replace=True)
