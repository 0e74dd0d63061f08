"""The solvers gram and randomized agree with an SVD, in NumPy and in plain SQL, under every option."""

import numpy as np
import oracle
import pytest
from hostile import plant_traps
from numpy.testing import assert_allclose
from support import ERRORS

_NUMPY = pytest.mark.needs("plpython")
_WAYS = {
    ("gram", "aggregates"): (),
    ("gram", "numpy"): _NUMPY,
    ("gram", "client"): (),
    ("randomized", "numpy"): _NUMPY,
    ("randomized", "client"): (),
}


def _parametrized(keep):
    ways = [pytest.param(way, marks=marks, id="-".join(way)) for way, marks in _WAYS.items() if keep(*way)]
    return pytest.mark.parametrize("way", ways)


every_way = _parametrized(lambda *_: True)
every_gram = _parametrized(lambda solver, _: solver == "gram")
every_randomized = _parametrized(lambda solver, _: solver == "randomized")
every_numpy = _parametrized(lambda _, method: method != "aggregates")


def fit(lab, way, source="t", **options):
    options = {"n_components": 4, "solver": way[0], "method": way[1], "replace": True, **options}
    model = lab.db.fit("m", source, **options)
    assert (model.solver, model.method) == way
    return model


def data(rows=24, width=70, seed=0):
    random = np.random.default_rng(seed)
    factors = random.normal(size=(rows, 6)) * [9, 7, 5, 4, 3, 2]
    return factors @ random.normal(size=(6, width)) + random.normal(size=(rows, width)) + np.arange(width)


def assert_fit(model, x, **options):
    expected, k = oracle.pca(x, **options), model.n_components_
    assert_allclose(model.explained_variance_, expected.eigenvalues[:k], rtol=1e-9)
    assert_allclose(
        model.components_, expected.components[:k], atol=1e-5 if model.solver == "randomized" else 1e-9
    )
    assert model.total_variance_ == pytest.approx(expected.eigenvalues.sum(), rel=1e-11)
    assert_allclose(model.mean_, x.mean(axis=0), rtol=1e-12, atol=1e-13 * np.abs(x).max())


def assert_orthonormal(model):
    assert_allclose(model.components_ @ model.components_.T, np.eye(model.n_components_), atol=1e-10)


@every_way
@pytest.mark.parametrize("as_array", [False, True], ids=["columns", "array"])
def test_options_of_the_matrix(lab, way, as_array):
    x = data()
    lab.table("t", x, as_array=as_array)
    for options in [{}, {"scale": True}, {"center": False}, {"center": False, "scale": True, "ddof": 0}]:
        assert_fit(fit(lab, way, **options), x, **options)
    assert_allclose(fit(lab, way, whiten=True).transform(x).std(axis=0, ddof=1), 1)
    shares = oracle.pca(x).eigenvalues.cumsum() / oracle.pca(x).eigenvalues.sum()
    assert fit(lab, way, variance=float(shares[1]) + 1e-4).n_components_ == 3


@every_way
def test_weights_count_as_copies(lab, way):
    x, weights = data(), np.arange(24) % 4
    lab.table("t", x, as_array=True, w=("integer", weights.tolist()))
    assert_fit(fit(lab, way, weights="w", scale=True), x.repeat(weights, axis=0), scale=True)


@every_way
def test_missing_values(lab, way):
    x = data()
    x[0, 3] = x[5, 3] = x[5, 60] = np.nan
    lab.table("t", x, as_array=True)
    lab.run("UPDATE t SET x[61] = NULL WHERE id = 6; UPDATE t SET x = NULL WHERE id = 9")
    x[8] = np.nan
    assert_fit(fit(lab, way), x[~np.isnan(x).any(axis=1)])
    assert lab.noticed(r'dropped 3 of 24 rows.*"x\[4\]" \(3\), "x\[61\]" \(2\)')
    filled = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    for options in [{"scale": True}, {"center": False}]:
        assert_fit(fit(lab, way, missing="mean", **options), filled, **options)
    with pytest.raises(ERRORS, match="found 3 of 24 rows"):
        fit(lab, way, missing="error")


@every_way
def test_bad_rows_are_named(lab, way):
    lab.table("t", data(8, 20), as_array=True, w=("float8", [1] * 8))
    for change, options, message in [
        ("x[7] = 'Infinity' WHERE id = 5", {}, r'"x\[7\]" holds infinity'),
        ("x[7] = 'Infinity' WHERE id = 5", {"missing": "mean"}, r'"x\[7\]" holds infinity'),
        ("x[7] = NULL", {"missing": "mean"}, r'no complete rows.*"x\[7\]"'),
        ("x[7] = 1e200 * id", {}, "too large to square"),
        ("x[7] = 1e-170 * id", {}, "too small to square"),
        ("x = x[:19] WHERE id = 8", {}, '^column "x" is ragged'),
        ("w = -1 WHERE id = 2", {"weights": "w"}, "negative weight"),
        ("w = 0", {"weights": "w"}, "no rows of positive weight"),
        ("x = NULL WHERE id > 3", {"missing": "drop"}, "3 rows and 20 features allow at most 3"),
    ]:
        with lab.connection.transaction(force_rollback=True):
            lab.run(f"UPDATE t SET {change}")
            with pytest.raises(ERRORS, match=message):
                fit(lab, way, features="x", **options)
    assert not lab.db.models()


@every_way
def test_a_sample_has_the_same_rows_for_every_solver(lab, way):
    lab.table("t", data(60), as_array=True)
    lab.run("CREATE VIEW v AS SELECT x FROM t ORDER BY id DESC")
    for source in "tv":
        expected = lab.db.fit(None, source, sample=0.5, seed=3, solver="covariance", method="client")
        model = fit(lab, way, source, sample=0.5, seed=3)
        assert model.n_samples_ == expected.n_samples_ < 50
        assert_allclose(model.explained_variance_, expected.explained_variance_[:4])


@every_way
def test_planted_objects_are_never_used(lab, way):
    x = data(12, 260)
    lab.table("t", x, as_array=True, w=("integer", [1] * 12))
    plant_traps(lab)
    assert_fit(fit(lab, way, weights="w", missing="mean"), x)
    if way[0] == "gram" and way[1] != "aggregates":
        assert_fit(fit(lab, ("covariance", way[1]), features="x"), x)


@every_gram
def test_groups(lab, way):
    x, groups = data(), ["a"] * 12 + [None] * 11 + ["lone"]
    lab.table("t", x, as_array=True, g=("text", groups))
    model = fit(lab, way, group_by="g", scale=True)
    assert_fit(model.group({"g": "a"}), x[:12], scale=True)
    assert_fit(model.group({"g": None}), x[12:23], scale=True)
    assert lab.noticed("skipped 1 group")


@every_way
def test_low_rank_gives_exact_zeros_and_orthonormal_components(lab, way):
    random = np.random.default_rng(1)
    x = random.normal(size=(12, 3)) @ random.normal(size=(3, 50))
    x[:, 1] = 0.1
    lab.table("t", x, as_array=True)
    model = fit(lab, way, n_components=12)
    assert_allclose(model.eigenvalues_[:3], oracle.pca(x).eigenvalues[:3])
    assert not model.eigenvalues_[3:].any()
    assert not model.components_[:3, 1].any()
    assert_orthonormal(model)
    assert fit(lab, way, n_components=12, whiten=True).n_components_ == 3
    for varying in (0, 2):
        lab.run(
            f"CREATE VIEW v{varying} AS SELECT x[3:{2 + varying}] || array_fill(7::float8, '{{9}}') x FROM t"
        )
        model = fit(lab, way, f"v{varying}")
        assert np.count_nonzero(model.eigenvalues_) == varying
        assert_orthonormal(model)


@every_way
@pytest.mark.parametrize(("unit", "offset"), [(1e-150, 0), (1e148, 0), (1, 1.7e12)])
def test_extreme_units_and_offsets(lab, way, unit, offset):
    x = data() * unit + offset
    lab.table("t", x, as_array=True)
    assert_fit(fit(lab, way), x)


@every_way
def test_more_rows_than_features(lab, way):
    x = oracle.correlated(30, 5)
    lab.table("t", x)
    assert_fit(fit(lab, way, n_components=5), x)


@every_gram
def test_small_eigenvalues_survive_beside_huge_ones(lab, way):
    x = data(10, 30)
    x[:, 17] *= 1e10
    lab.table("t", x, as_array=True)
    model = fit(lab, way, n_components=None)
    # In the limit the huge feature is the first component, and the rest is what it leaves unexplained.
    z = oracle.centred(x)
    huge = z[:, 17] / np.linalg.norm(z[:, 17])
    rest = np.delete(z, 17, axis=1)
    expected = oracle.pca(rest - np.outer(huge, huge @ rest)).eigenvalues[:8]
    assert_allclose(model.explained_variance_, [x[:, 17].var(ddof=1), *expected, 0], rtol=1e-8)
    assert_orthonormal(model)


@every_gram
def test_nearly_dependent_rows_keep_the_components_orthonormal(lab, way):
    random = np.random.default_rng(2)
    left, right = (np.linalg.qr(random.normal(size=(size, 8)))[0] for size in (8, 40))
    sizes = np.logspace(0, -5.5, 8)
    lab.table("t", left * sizes @ right.T, as_array=True)
    model = fit(lab, way, n_components=8, center=False, ddof=0)
    assert_allclose(model.explained_variance_, sizes**2 / 8, rtol=1e-8)
    assert_orthonormal(model)


@every_randomized
def test_a_flat_spectrum_is_iterated_until_it_is_accurate(lab, way):
    x = np.random.default_rng(3).normal(size=(400, 300))
    lab.table("t", x, as_array=True)
    expected = oracle.pca(x).eigenvalues[:4]
    model = fit(lab, way, memory_mb=8)  # several blocks
    assert_allclose(model.explained_variance_, expected, rtol=1e-9)
    assert 0 < lab.value("SELECT tolerance FROM madpca.models") <= 1e-6
    assert np.isnan(model.eigenvalues_[4:]).all()
    errors = []
    for extra_passes in (0, 8):
        errors.append(
            np.abs(fit(lab, way, extra_passes=extra_passes).explained_variance_ / expected - 1).max()
        )
        assert lab.noticed(f"after {extra_passes + 2} passes the eigenvalues .* error of up to")
        assert lab.value("SELECT tolerance FROM madpca.models") > 1e-6
    assert errors[1] < errors[0] / 10


@every_randomized
def test_rows_that_do_not_fit_in_memory_are_read_again(lab, way):
    lab.table("few", data(50, 400), as_array=True)
    lab.run("CREATE TABLE t AS SELECT id, x FROM few, generate_series(1, id + 20) ORDER BY id")
    x = data(50, 400).repeat(np.arange(21, 71), axis=0)
    lab.run("CREATE VIEW v AS SELECT x FROM t UNION ALL SELECT x FROM t WHERE id < 0")
    for source in "tv":
        assert_fit(fit(lab, way, source, memory_mb=8), x)
    assert lab.value("SELECT count(*) FROM pg_cursors WHERE name <> ''") == 0


@every_randomized
@pytest.mark.parametrize("unit", [1e10, 1e20])
def test_what_cannot_converge_is_an_error(lab, way, unit):
    x = data()
    x[:, 0] *= unit
    lab.table("t", x, as_array=True)
    with pytest.raises(ERRORS, match=r"(?s)did not converge.*Set scale"):
        fit(lab, way)
    assert_fit(fit(lab, way, scale=True), x, scale=True)


@every_way
def test_a_wide_model_is_applied_and_moved_but_not_updated(lab, way):
    x = data()
    lab.table("t", x, as_array=True)
    model = fit(lab, way)
    model.apply("t", "scores")
    assert_allclose(
        lab.matrix("SELECT scores FROM scores ORDER BY id"), oracle.pca(x).scores[:, :4], atol=1e-3
    )
    copy = lab.db.import_model(model.to_json(), "copy")
    assert_allclose(copy.eigenvalues_, model.eigenvalues_, rtol=0)
    assert lab.value("SELECT count(DISTINCT tolerance) FROM madpca.models") == 1
    for change in (lambda: model.update("t"), lambda: model.refit("other", scale=True)):
        with pytest.raises(ERRORS, match="no stored covariance"):
            change()


def test_with_an_unknown_tail_only_t2_finds_outliers(lab):
    x = data()
    lab.table("t", x, as_array=True)
    lab.table("new", [x.mean(axis=0), x[0] * 100], as_array=True)
    fit(lab, ("randomized", "client")).apply("new", "scores", diagnostics=True)
    assert lab.rows("SELECT is_outlier FROM scores ORDER BY id") == [(None,), (True,)]


def sparse_table(lab, x, kind="sparsevec"):
    lab.table("dense", x, as_array=True, w=("integer", [1 + i % 3 for i in range(len(x))]))
    lab.run(f'CREATE TABLE t AS SELECT id, w, x::"Ext".vector::"Ext".{kind} AS x FROM dense')


@pytest.mark.needs("vector")
@every_way
@pytest.mark.parametrize("kind", ["vector", "halfvec", "sparsevec"])
def test_vector_types(lab, way, kind):
    x = np.round(data() * (np.random.default_rng(4).random((24, 70)) < 0.3))
    x[:, 5], x[:, 6], x[:, 7], x[3, 8:] = 3, 0, 1000 + np.arange(24), 0
    sparse_table(lab, x, kind)
    lab.run("UPDATE t SET x = NULL WHERE id = 1")
    weights = 1 + np.arange(24) % 3
    assert_fit(fit(lab, way, features="x"), x[1:])
    assert_fit(fit(lab, way, weights="w", center=False), x[1:].repeat(weights[1:], axis=0), center=False)
    x[0] = x[1:].mean(axis=0)
    assert_fit(fit(lab, way, features="x", missing="mean", center=False), x, center=False)
    assert fit(lab, way, features="x", scale=True).std_dev_[5:7].tolist() == [0, 0]


@pytest.mark.needs("vector")
@every_numpy
def test_a_sparsevec_may_be_wider_than_a_vector(lab, way):
    lab.run("""CREATE TABLE t AS
               SELECT format('{%s:%s,50000:1}/50000', 1 + i % 5 * 9000, i)::"Ext".sparsevec AS x
               FROM generate_series(1, 20) AS i""")
    x = np.zeros((20, 5))
    x[np.arange(20), np.arange(1, 21) % 5] = np.arange(1, 21)
    model = fit(lab, way)
    assert_allclose(model.explained_variance_, oracle.pca(x).eigenvalues[:4])
    assert_allclose(model.components_[:, :45000:9000], oracle.pca(x).components[:4], atol=1e-9)
    lab.run("INSERT INTO t VALUES ('{1:1}/7')")
    with pytest.raises(ERRORS, match="expected arrays of length 50000, found one of length 7"):
        fit(lab, way)
