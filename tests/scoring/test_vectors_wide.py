"""apply and inverse where a model is too large for one SQL term per product, or per feature."""

import numpy as np
import oracle
import pytest
from support import ERRORS


def store(lab, groups, **options):
    """Fits a narrow model, then swaps in the oracle's numbers for wide rows, whose fit is tested elsewhere."""
    keys = [g for g in range(len(groups)) for _ in range(4)]
    lab.table("narrow", oracle.correlated(len(keys), 2), as_array=True, g=("integer", keys))
    lab.db.fit("m", "narrow", features="x", group_by=["g"] * (len(groups) > 1), **options)
    for number, (x, k) in enumerate(groups, 1):
        fitted = oracle.pca(x, scale=options.get("scale", False))
        scale = x.std(axis=0, ddof=1) if options.get("scale") else np.ones(x.shape[1])
        numbers = x.mean(axis=0), 0 * scale, scale, fitted.eigenvalues, fitted.components[:k]
        lab.run(
            "UPDATE madpca._fits SET mean = $3, mean_residual = $4, scale = $5, eigenvalues = $6,"
            " components = $7, n_components = $2 WHERE group_number = $1",
            *(number, k, *(array.tolist() for array in numbers)),
        )


def wide(rows, width, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width)) + np.arange(width) % 7


@pytest.mark.parametrize(("rows", "width", "k"), [(4, 70_000, 3), (301, 420, 300)])
def test_scores_and_back(lab, rows, width, k):
    x = wide(rows, width)
    store(lab, [(x, k)], scale=True, whiten=True)
    lab.table("t", [*x[:4], [None, *x[0, 1:]]], as_array=True)
    lab.run("SELECT madpca.apply('m', 't', 's'), madpca.inverse('m', 's', 'back')")
    expected = oracle.pca(x, scale=True)
    scores = expected.scores[:4, :k] / np.sqrt(expected.eigenvalues[:k])
    np.testing.assert_allclose(
        lab.matrix("SELECT scores FROM s ORDER BY id"), [*scores, [np.nan] * k], atol=1e-9
    )
    np.testing.assert_allclose(
        lab.matrix("SELECT x FROM back ORDER BY id"), [*x[:4], [np.nan] * width], atol=1e-9
    )


def test_groups_of_different_widths_with_gaps_and_diagnostics(lab):
    groups = [(wide(5, 4200), 2), (wide(5, 300, seed=1), 3)]
    store(lab, groups, missing="mean")
    rows = [*groups[0][0], *groups[1][0], [None] * 4200]
    lab.table("t", rows, as_array=True, g=("integer", [0] * 5 + [1] * 5 + [0]))
    lab.run("SELECT madpca.apply('m', 't', 's', diagnostics => true, as_view => true)")
    lab.run("SELECT madpca.inverse('m', 's', 'back')")
    for g, (x, k) in enumerate(groups):
        expected, where = oracle.pca(x), f"WHERE g = {g} AND id <= 10 ORDER BY id"
        rebuilt = expected.scores[:, :k] @ expected.components[:k] + x.mean(axis=0)
        np.testing.assert_allclose(
            lab.matrix(f"SELECT scores FROM s {where}"), expected.scores[:, :k], atol=1e-9
        )
        np.testing.assert_allclose(lab.matrix(f"SELECT x FROM back {where}"), rebuilt, atol=1e-9)
        errors = lab.matrix(f"SELECT reconstruction_error FROM s {where}")[:, 0]
        np.testing.assert_allclose(errors, ((x - rebuilt) ** 2).sum(axis=1))
    assert lab.value("SELECT scores FROM s WHERE id = 11") == pytest.approx([0, 0], abs=1e-9)
    lab.run("UPDATE t SET x[4100] = '-Infinity' WHERE id = 1")
    with pytest.raises(ERRORS, match=r'"x\[4100\]" holds infinity'):
        lab.run("SELECT madpca.apply('m', 't', 'other')")
