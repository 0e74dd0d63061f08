"""import_madlib and export_madlib."""

import datetime

import numpy as np
import oracle
import psycopg
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, every_interface

X = oracle.correlated(30, 4)


def train_without_names(lab, rest="2"):
    """Tables such as MADlib leaves."""
    lab.run(f"SELECT madpca.pca_train('t', 'pc', 'id', {rest})")
    lab.run("COMMENT ON COLUMN pc.principal_components IS 'a remark of the user'")


@pytest.mark.parametrize("scale", [False, True])
def test_an_imported_model_works(lab, scale):
    lab.table("t", X)
    train_without_names(lab, f"2, NULL, 0, {scale}")
    expected = oracle.pca(X, scale=scale)
    shares = expected.eigenvalues[:2] / expected.eigenvalues.sum()
    scores = expected.scores[:, :2]
    query = (
        "SELECT eigenvalue, proportion, cumulative FROM madpca.import_madlib('m', 'pc', '{x1, x2, x3, x4}')"
    )
    assert_allclose(lab.matrix(query).T, [expected.eigenvalues[:2], shares, shares.cumsum()])
    lab.run("DROP TABLE pc, pc_mean")

    assert lab.rows("SELECT n::text, n_features, n_components, scale FROM madpca.models") == [
        ("NaN", 4, 2, scale)
    ]
    assert_allclose(lab.matrix("SELECT center FROM madpca.features ORDER BY position")[:, 0], X.mean(axis=0))
    loadings = lab.rows("SELECT loading, correlation FROM madpca.loadings ORDER BY component, position")
    assert loadings == [(pytest.approx(entry), None) for entry in expected.components[:2].flat]
    assert_allclose(lab.value("SELECT madpca.project('m', $1::float8[])", X[0].tolist()), scores[0])
    lab.run("SELECT madpca.apply('m', 't', 'o'), madpca.inverse('m', 'o', 'back')")
    assert_allclose(lab.matrix("SELECT pc1, pc2 FROM o ORDER BY id"), scores)
    restored = scores @ expected.components[:2] * (X.std(axis=0, ddof=1) if scale else 1) + X.mean(axis=0)
    assert_allclose(lab.matrix("SELECT x1, x2, x3, x4 FROM back ORDER BY id"), restored)

    lab.run("SELECT madpca.import_model(madpca.export_model('m'), 'moved')")
    for model in map(lab.db.model, ["m", "moved"]):
        oracle.assert_model(model, X, scale=scale)
        assert_allclose(model.transform(X), scores)
        assert_allclose(model.inverse_transform(scores), restored)
        assert np.isnan([model.n_samples_, *model.eigenvalues_[2:], *model.singular_values_]).all()
        assert "2 components of 4 features" in repr(model)


@every_interface
@pytest.mark.parametrize(("function", "argument"), [("update", "t"), ("refit", "other")])
def test_an_imported_model_has_no_moments(lab, interface, function, argument):
    lab.table("t", X)
    lab.run("SELECT madpca.pca_train('t', 'pc', 'id', 2); SELECT madpca.import_madlib('m', 'pc')")
    with pytest.raises(ERRORS, match="no stored covariance"):
        lab.call(interface, function, "m", argument)


def test_import_of_groups_of_different_width(lab):
    lab.table(
        "t", [*X[:15, :2].tolist(), *X[15:].tolist()], as_array=True, g=("text", ["a"] * 15 + [None] * 15)
    )
    train_without_names(lab, "2, 'g'")
    lab.run("SELECT madpca.import_madlib('m', 'pc')")
    assert lab.noticed('reads the array column "row_vec"')
    with pytest.raises(psycopg.Error, match="already exists"):
        lab.run("SELECT madpca.import_madlib('m', 'pc', '{x}')")
    lab.run(
        "SELECT madpca.import_madlib('m', 'pc', '{x}', replace => true); SELECT madpca.apply('m', 't', 'o')"
    )
    expected = [oracle.pca(X[:15, :2]).scores, oracle.pca(X[15:]).scores[:, :2]]
    assert_allclose(lab.matrix("SELECT scores FROM o ORDER BY id"), np.vstack(expected))
    oracle.assert_model(lab.db.model("m").group(g=None), X[15:])


@pytest.mark.parametrize("features", ["{a, b}", "{a, a, b, c}", "{a, b, c, NULL}", "{}"])
def test_import_checks_the_features(lab, features):
    lab.table("t", X)
    train_without_names(lab)
    with pytest.raises(psycopg.DataError, match="features must be one array column or 4 different columns"):
        lab.run("SELECT madpca.import_madlib('m', 'pc', $1)", features)


def test_import_checks_the_numbers(lab):
    lab.table("t", X)
    train_without_names(lab)
    lab.run("UPDATE pc SET principal_components[1] = 0.9; SELECT madpca.import_madlib('m', 'pc')")
    assert lab.noticed("not orthonormal")
    lab.run("UPDATE pc SET std_dev = NULL")
    with pytest.raises(psycopg.DataError, match="lacks a std_dev"):
        lab.run("SELECT madpca.import_madlib('other', 'pc')")


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}])
def test_an_exported_model_projects_alike(lab, options):
    lab.table("t", X)
    lab.call("sql", "fit", "m", "t", n_components=3, **options)
    lab.run("SELECT madpca.export_madlib('m', 'pc'), madpca.pca_project('t', 'pc', 'o', 'id')")
    expected = oracle.pca(X, **options)
    assert lab.columns("pc") == ["row_id", "principal_components", "std_dev", "proportion"]
    assert_allclose(lab.matrix("SELECT std_dev ^ 2 FROM pc ORDER BY row_id")[:, 0], expected.eigenvalues[:3])
    assert_allclose(lab.matrix("SELECT row_vec FROM o ORDER BY row_id"), expected.scores[:, :3])


@pytest.mark.parametrize(("is_unrecorded", "types"), [(False, "date integer"), (True, "text numeric")])
def test_export_of_groups(lab, is_unrecorded, types):
    days = [datetime.date(2021, 3, 4), None]
    lab.table("t", X, day=("date", days * 15), site=("integer", [5] * 30))
    lab.call("sql", "fit", "m", "t", n_components=2, group_by=["day", "site"])
    lab.run("CREATE TABLE fresh AS TABLE t; DROP TABLE t")
    lab.run("UPDATE madpca._models SET key_types = NULL WHERE $1", is_unrecorded)
    lab.run("SELECT madpca.export_madlib('m', 'pc'), madpca.pca_project('fresh', 'pc', 'o', 'id')")
    assert lab.value("SELECT concat_ws(' ', pg_typeof(day), pg_typeof(site)) FROM pc") == types
    found = lab.matrix("SELECT row_vec FROM o WHERE day IS NOT NULL ORDER BY row_id")
    assert_allclose(found, oracle.pca(X[::2]).scores[:, :2])


def test_export_refuses_whitening_and_never_overwrites(lab):
    lab.table("t", X)
    lab.run("SELECT madpca.fit('white', 't', whiten => true), madpca.fit('m', 't')")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="whitens"):
        lab.run("SELECT madpca.export_madlib('white', 'pc')")
    with pytest.raises(psycopg.errors.DuplicateTable):
        lab.run("SELECT madpca.export_madlib('m', 't')")


@pytest.mark.parametrize("k", [1, 3, 4])
def test_an_imported_model_has_no_control_limits(lab, k):
    lab.table("t", X)
    lab.run(f"SELECT madpca.pca_train('t', 'pc', 'id', {k}); SELECT madpca.import_madlib('m', 'pc')")
    lab.run("SELECT madpca.apply('m', 't', 'o', diagnostics => true)")
    errors = (oracle.pca(X).scores[:, k:] ** 2).sum(axis=1)
    assert_allclose(lab.matrix("SELECT reconstruction_error FROM o ORDER BY id")[:, 0], errors, atol=1e-12)
    assert lab.rows("SELECT count(t2), count(is_outlier) FROM o") == [(30, 0)]
