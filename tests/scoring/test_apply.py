"""apply, inverse and project, as tables and as views."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, every_interface

X = oracle.correlated(40, 4)
OPTIONS = [{}, {"scale": True}, {"center": False}, {"whiten": True, "scale": True}]
every_option = pytest.mark.parametrize("options", OPTIONS, ids=str)


def expected_scores(x, options):
    found = oracle.pca(x, **{name: value for name, value in options.items() if name != "whiten"})
    return found.scores / np.sqrt(found.eigenvalues) if options.get("whiten") else found.scores


@every_option
@pytest.mark.parametrize("as_array", [False, True], ids=["columns", "array"])
def test_every_way_to_scores_agrees(lab, options, as_array):
    lab.table("t", X, as_array=as_array)
    model = lab.db.fit("m", "t", **options)
    expected = expected_scores(X, options)
    assert model.apply("t", "wide", layout="columns") == 40
    assert model.apply("t", "packed", layout="array", n_components=2, as_view=True) is None
    row = "x" if as_array else "ARRAY[x1, x2, x3, x4]"
    assert_allclose(lab.matrix("SELECT pc1, pc2, pc3, pc4 FROM wide ORDER BY id"), expected)
    assert_allclose(lab.matrix("SELECT scores FROM packed ORDER BY id"), expected[:, :2])
    assert_allclose(lab.matrix(f"SELECT madpca.project('m', {row}) FROM t ORDER BY id"), expected)
    assert_allclose(model.transform(X), expected)
    assert_allclose(model.to_sklearn().transform(X) if as_array else model.transform(X), expected)


@every_interface
def test_new_rows_use_the_training_mean_and_all_are_kept(lab, interface):
    lab.table("t", X)
    lab.db.fit("m", "t", n_components=2)
    fresh = [*(X[:3] + 100).tolist(), [1, None, 1, 1], [1, 1, float("nan"), 1]]
    lab.table("fresh", [row[::-1] for row in fresh], ["x4", "x3", "x2", "x1"], note=("json", ["{}"] * 5))
    assert lab.call(interface, "apply", "m", "fresh", "out") == 5
    assert lab.columns("out") == ["id", "note", "pc1", "pc2"]
    expected = (X[:3] + 100 - X.mean(axis=0)) @ oracle.pca(X).components[:2].T
    assert_allclose(lab.matrix("SELECT pc1, pc2 FROM out WHERE id <= 3 ORDER BY id"), expected)
    assert lab.rows("SELECT pc1, pc2 FROM out WHERE id > 3") == [(None, None)] * 2
    assert lab.noticed("2 of 5 rows got NULL")
    assert lab.value("SELECT madpca.project('m', '{1, NULL, 1, 1}'::float8[])") is None

    lab.call(interface, "apply", "m", "fresh", "out", keep=["x2", "id"], n_components=1, replace=True)
    assert lab.columns("out") == ["x2", "id", "pc1"]


def test_scores_keep_their_digits_at_a_large_offset(lab):
    x = X + 1.7e12
    lab.table("t", x, g=("int", [1] * 40))
    for name, options in (("plain", {"exclude": "g"}), ("grouped", {"group_by": "g"})):
        model = lab.db.fit(name, "t", **options)
        model.apply("t", name)
        assert_allclose(
            lab.matrix(f"SELECT pc1, pc2, pc3, pc4 FROM {name} ORDER BY id"), oracle.pca(x).scores, atol=1e-10
        )
        assert_allclose(model.transform(x), oracle.pca(x).scores, atol=1e-10)
        assert_allclose(model.project(x[0]), oracle.pca(x).scores[0], atol=1e-10)


def test_many_components_become_an_array(lab):
    x = oracle.correlated(1010, 1001)
    lab.table("t", x)
    model = lab.db.fit("m", "t", method="client")
    lab.run("CREATE VIEW few AS SELECT * FROM t WHERE id <= 3")
    model.apply("few", "out", diagnostics=True)
    assert_allclose(lab.matrix("SELECT scores FROM out ORDER BY id"), model.transform(x[:3]), atol=1e-9)
    model.inverse("out", "back", keep="id")
    assert_allclose(lab.matrix("SELECT * FROM back ORDER BY id")[:, 1:], x[:3], atol=1e-9)
    with pytest.raises(ERRORS, match=r"1001 score columns and \d others do not fit"):
        model.apply("few", "out2", layout="columns")


@every_option
@every_interface
@pytest.mark.parametrize("layout", ["columns", "array"])
def test_inverse(lab, interface, options, layout):
    lab.table("t", X)
    model = lab.db.fit("m", "t", **options)
    model.apply("t", "scores", layout=layout)
    assert lab.call(interface, "inverse", "m", "scores", "back") == 40
    assert lab.columns("back") == ["id", "x1", "x2", "x3", "x4"]
    assert_allclose(lab.matrix("SELECT * FROM back ORDER BY id")[:, 1:], X)

    model.apply("t", "scores", layout=layout, n_components=2, replace=True)
    lab.call(interface, "inverse", "m", "scores", "back", replace=True)
    full = oracle.pca(X, **{name: value for name, value in options.items() if name != "whiten"})
    lost = full.scores[:, 2:] @ full.components[2:] * (X.std(axis=0, ddof=1) if options.get("scale") else 1)
    assert_allclose(lab.matrix("SELECT * FROM back ORDER BY id")[:, 1:], X - lost)
    assert_allclose(model.inverse_transform(model.transform(X)[:, :2]), X - lost)


@every_interface
@pytest.mark.parametrize("group_by", [[], ["g"]], ids=["plain", "grouped"])
def test_a_view_follows_its_source_and_its_model(lab, interface, group_by):
    lab.table("t", X[:30], g=("text", "a" * 30))
    lab.table("more", X[30:], g=("text", "a" * 10))
    lab.db.fit("m", "t", n_components=2, group_by=group_by)
    assert lab.call(interface, "apply", "m", "t", "live", as_view=True, keep=["id"]) is None
    lab.run("INSERT INTO t SELECT id + 30, x1, x2, x3, x4, g FROM more; ALTER VIEW live RENAME TO renamed")
    lab.run("CREATE VIEW above AS TABLE renamed; ALTER TABLE t RENAME TO u")

    lab.call(interface, "update", "m", "more")
    assert_allclose(lab.matrix("SELECT pc1, pc2 FROM above ORDER BY id"), oracle.pca(X).scores[:, :2])
    lab.call(interface, "refit", "m", "m", scale=True, replace=True)
    assert_allclose(
        lab.matrix("SELECT pc1, pc2 FROM above ORDER BY id"), oracle.pca(X, scale=True).scores[:, :2]
    )

    with pytest.raises(ERRORS, match=r"because view .*renamed could not follow"):
        lab.call(interface, "fit", "m", "u", n_components=1, replace=True)
    with pytest.raises(ERRORS, match=r"because view .*renamed uses it"):
        lab.call(interface, "drop_model", "m")
    assert lab.db.model("m").n_components_ == 2
    lab.run("DROP VIEW renamed CASCADE")
    lab.call(interface, "drop_model", "m")
    assert lab.db.models() == []
