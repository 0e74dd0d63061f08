"""The covariance of hundreds of features, which takes a way of its own through NumPy."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ERRORS

from madpca.kernels.moments import to_literal

WIDTH = 260
_NUMPY = pytest.mark.needs("plpython")
every_way = pytest.mark.parametrize(
    "way",
    [
        pytest.param(("sql", "numpy"), marks=_NUMPY, id="sql-numpy"),
        pytest.param(("python", "numpy"), marks=_NUMPY, id="python-numpy"),
        pytest.param(("python", "client"), id="python-client"),
    ],
)


def fit(lab, way, source="t", **options):
    """With little memory, so that there are several chunks."""
    return lab.fit(way, source, **{"n_components": 5, "memory_mb": 8, "replace": True, **options})


def single_table(lab, x):
    lab.table("t", x, as_array=True)
    lab.run("ALTER TABLE t ALTER x TYPE real[]; ANALYZE t")
    return x.astype(np.float32).astype(float)


def stored_covariance(lab):
    products, n = lab.rows("SELECT products, n FROM madpca._fits WHERE model = 'm'")[0]
    lower = np.zeros((WIDTH, WIDTH))
    lower[np.tri(WIDTH, dtype=bool)] = products
    return (lower + np.tril(lower, -1).T) / (n - 1)


@every_way
def test_options_gaps_and_later_changes(lab, way):
    x = oracle.correlated(400, WIDTH) + np.linspace(0, 5, 400)[:, None]
    x[[0, 301], 7] = np.nan
    complete = np.delete(x, [0, 301], axis=0)
    lab.table("t", x, as_array=True)
    for options in [{"center": False, "scale": True, "ddof": 0}, {}]:
        oracle.assert_model(fit(lab, way, **options), complete, **options)
    assert lab.noticed(r'dropped 2 of 400 rows.*"x\[8\]"')
    oracle.assert_model(lab.db.model("m").refit("scaled", scale=True), complete, scale=True)
    oracle.assert_model(fit(lab, way, missing="mean"), np.where(np.isnan(x), np.nanmean(x, axis=0), x))


@every_way
def test_stripes_merge_at_a_large_offset(lab, way):
    x = oracle.correlated(300, WIDTH) + 1.7e12
    lab.table("t", x, as_array=True)
    # Stale statistics promise many rows, which makes workers worth starting.
    lab.run("CREATE VIEW v AS SELECT x FROM t WHERE id > 0")
    if lab.value("SELECT current_setting('is_superuser')::boolean"):
        lab.run("UPDATE pg_class SET reltuples = 1e6 WHERE oid = 't'::regclass")
    lab.force_parallel()
    oracle.assert_model(fit(lab, way, "v"), x)
    assert_allclose(stored_covariance(lab), np.cov(oracle.centred(x).T), rtol=0, atol=1e-11)


@every_way
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1, 1e6), (1e30, 0), (1e-30, 0)])
def test_single_precision_keeps_its_promise(lab, way, unit, offset):
    x = oracle.correlated(300, WIDTH) * unit + offset
    x[:, 3] = 0.1
    x = single_table(lab, x)
    model = fit(lab, way, scale=True)
    expected = np.cov(oracle.centred(x).T)
    sd = np.sqrt(expected.diagonal())
    assert (np.abs(stored_covariance(lab) - expected) <= 1e-5 * np.outer(sd, sd)).all()
    assert_allclose(
        model.explained_variance_, oracle.pca(np.delete(x, 3, 1), scale=True).eigenvalues[:5], 1e-6
    )


@every_way
def test_single_precision_is_not_trusted_with_small_eigenvalues(lab, way):
    random = np.random.default_rng(0)
    x = single_table(lab, random.integers(-99, 99, (100, 3)) @ random.integers(-99, 99, (3, WIDTH)))
    model = fit(lab, way, whiten=True)
    assert model.n_components_ == 3
    oracle.assert_model(model, x)


@every_way
def test_bad_rows_are_named_and_leave_nothing_behind(lab, way):
    x = oracle.correlated(20, WIDTH)
    lab.table("t", x, as_array=True)
    for change, message in [
        ("x[7] = 'Infinity' WHERE id = 5", r'"x\[7\]" holds infinity'),
        ("x[7] = 1e200 * id", r'"x\[7\]" are too large to square'),
        ("x[7] = NULL", "no complete rows"),
        ("x = NULL WHERE id > 1", "19 of 20 rows"),
        ("x = x[:19] WHERE id = 20", "ragged"),
    ]:
        with lab.connection.transaction(force_rollback=True):
            lab.run(f"UPDATE t SET {change}")
            with pytest.raises(ERRORS, match=message):
                fit(lab, way)
    with pytest.raises(ERRORS, match="no rows in a sample"):
        fit(lab, way, sample=1e-9, seed=1)
    with pytest.raises(ERRORS, match="allow at most 20"):
        fit(lab, way, n_components=21)
    oracle.assert_model(fit(lab, way), x)


def test_hexadecimal_text_keeps_every_bit(lab):
    numbers = np.array([0, 1, -np.pi, 5e-324, -2.2250738585072014e-308, 1.7976931348623157e308, 0.1])
    assert_array_equal(lab.value("SELECT $1::text::float8[]", to_literal(numbers)), numbers)
