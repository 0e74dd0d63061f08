"""pca_sparse_train and pca_sparse_project, against the dense matrix that the cells stand for."""

import numpy as np
import oracle
import psycopg
import pytest
from numpy.testing import assert_allclose


def sparse(rows, width, seed=0):
    """Columns from nearly empty to nearly full, and an empty row."""
    x = oracle.correlated(rows, width, seed)
    x *= np.random.default_rng(seed).random(x.shape) < np.linspace(0.1, 0.9, width)
    x[rows // 2] = 0
    return x


def store(lab, *matrices, keys=None):
    lab.run("CREATE TABLE cells (v float8, c smallint, r bigint, g text)")
    with lab.connection.cursor().copy("COPY cells FROM STDIN") as copy:
        for x, key in zip(matrices, keys or [None], strict=True):
            for r, c in np.argwhere(x).tolist():
                copy.write_row([float(x[r, c]), c + 1, r + 1, key])


def train(lab, x, rest):
    lab.run(f"SELECT madpca.pca_sparse_train('cells', 'pc', 'r', 'c', 'v', {len(x)}, {x.shape[1]}, {rest})")


def project(lab, x, rest="'resid', 'summary'"):
    shape = f"{len(x)}, {x.shape[1]}"
    lab.run(f"SELECT madpca.pca_sparse_project('cells', 'pc', 'o', 'r', 'c', 'v', {shape}, {rest})")


def assert_projected(lab, x, where="true"):
    """By the numbers in the model's tables, to the last digits."""
    p = lab.matrix(f"SELECT principal_components FROM pc WHERE {where} ORDER BY row_id")
    model = lab.dicts(f"SELECT * FROM pc_mean WHERE {where}")[0]
    scale = np.array(model.get("column_scale", 1))
    z = (x - model["column_mean"]) / scale
    tolerance = 1e-12 * np.abs(z).max()
    residuals = z - z @ p.T @ p
    for table, expected in {"o": z @ p.T, "resid": residuals}.items():
        found = lab.matrix(f"SELECT row_vec FROM {table} WHERE {where} ORDER BY row_id")
        assert_allclose(found, expected, atol=tolerance, rtol=0)
    norm, relative = lab.rows(f"SELECT residual_norm, relative_residual_norm FROM summary WHERE {where}")[0]
    assert norm == pytest.approx(np.linalg.norm(residuals), rel=1e-10, abs=tolerance)
    assert relative == pytest.approx(norm / np.linalg.norm(x / scale), rel=1e-10, abs=0)


def assert_trained(lab, x, where="true", **options):
    expected = oracle.pca(x, **options)
    p = lab.matrix(f"SELECT principal_components FROM pc WHERE {where} ORDER BY row_id")
    std_devs = lab.matrix(f"SELECT std_dev FROM pc WHERE {where} ORDER BY row_id")[:, 0]
    assert_allclose(std_devs**2, expected.eigenvalues[: len(p)], rtol=1e-11)
    assert_allclose(p, expected.components[: len(p)], atol=1e-10)
    assert_allclose(lab.value(f"SELECT column_mean FROM pc_mean WHERE {where}"), x.mean(axis=0), rtol=1e-13)


@pytest.mark.parametrize("k", [2, 6])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("offset", [0, 1e9, -1.7e12])
def test_equals_the_dense_pca(lab, k, scale, offset):
    x = sparse(200, 6)
    x[:, 2] = oracle.correlated(200, 1, seed=5)[:, 0] + offset
    store(lab, x)
    if scale and k == 2 and offset > 0:  # once, since a worker for every query is slow
        lab.force_parallel()
    train(lab, x, f"{k}, NULL, NULL, {scale}")
    assert_trained(lab, x, scale=scale)
    project(lab, x)
    assert_projected(lab, x)


def test_constant_empty_and_nearly_full_columns(lab):
    x = sparse(101, 6)
    x[:, 0], x[:, 1], x[1:, 2] = 0.1, 0, 1e9
    store(lab, x)
    train(lab, x, "1.0, NULL, 0, true")
    assert lab.noticed(r'not scaled: "v\[1\]", "v\[2\]"')
    assert_allclose(
        lab.matrix("SELECT std_dev ^ 2 FROM pc ORDER BY row_id")[:, 0],
        oracle.pca(x[:, 2:], scale=True).eigenvalues,
        rtol=1e-11,
    )
    project(lab, x)
    assert_projected(lab, x)


def test_groups_each_with_its_own_k(lab):
    matrices = [sparse(40, 5, 1), sparse(40, 5, 2) * [1, 1, 1, 1, 50], sparse(40, 5, 3)]
    store(lab, *matrices, keys=["O'Hara", None, "new"])
    lab.run("UPDATE cells SET r = r + 100 WHERE g = 'new'; ALTER TABLE cells RENAME TO every_cell")
    lab.run("CREATE VIEW cells AS SELECT * FROM every_cell WHERE r < 100")
    lab.run("""SELECT madpca.pca_sparse_train(source_table => 'cells', pc_table => 'pc', row_id => 'r',
        col_id => 'c', val_id => 'v', row_dim => 40, col_dim => 5, variance => 0.9, grouping_cols => 'g',
        lanczos_iter => 0, use_correlation => false, result_summary_table => NULL)""")
    assert len(lab.rows("SELECT DISTINCT count(*) FROM pc GROUP BY g")) == 2
    lab.run("UPDATE every_cell SET r = r - 100 WHERE g = 'new'")
    lab.run("""SELECT madpca.pca_sparse_project(source_table => 'cells', pc_table => 'pc', out_table => 'o',
        row_id => 'r', col_id => 'c', val_id => 'v', row_dim => 40, col_dim => 5, residual_table => 'resid',
        result_summary_table => 'summary')""")
    for x, where in zip(matrices, ["g = 'O''Hara'", "g IS NULL"], strict=False):
        assert_trained(lab, x, where)
        assert_projected(lab, x, where)
    assert lab.rows("SELECT count(*), count(row_vec) FROM o WHERE g = 'new'") == [(40, 0)]
    assert lab.rows("SELECT residual_norm, relative_residual_norm FROM summary WHERE g = 'new'") == [
        (None, None)
    ]


def test_components_that_are_not_orthonormal(lab):
    x = sparse(30, 4)
    store(lab, x)
    train(lab, x, "2")
    lab.run("UPDATE pc SET principal_components = principal_components::numeric(3, 2)[], std_dev = NULL")
    project(lab, x)
    assert_projected(lab, x)


def test_work_follows_the_non_zeros(lab):
    """Two billion rows could be neither written nor read."""
    x = sparse(50, 4)
    store(lab, x)
    lab.run("SET statement_timeout = '20s'")
    n = 2_000_000_000
    lab.run(f"SELECT madpca.pca_sparse_train('cells', 'pc', 'r', 'c', 'v', {n}, 4, 4)")
    covariance = (x.T @ x - np.outer(x.sum(axis=0), x.sum(axis=0)) / n) / (n - 1)
    found = lab.matrix("SELECT std_dev ^ 2 FROM pc ORDER BY std_dev")[:, 0]
    assert_allclose(found, np.linalg.eigvalsh(covariance), rtol=1e-11)


@pytest.mark.needs("superuser")
def test_nothing_dense_reaches_the_disk(lab):
    """The dense matrices would take 160 MB."""
    lab.run("""CREATE TABLE cells AS SELECT r, 1 + r * j % 199 AS c, j + sin(r) AS v, r % 2 AS g
        FROM generate_series(1, 50000) AS r, generate_series(1, 2) AS j WHERE r % 199 > 0""")
    lab.run("SET work_mem = '64kB'; SET temp_file_limit = '8MB'")
    lab.run("SELECT madpca.pca_sparse_train('cells', 'pc', 'r', 'c', 'v', 50000, 200, 3, 'g')")
    lab.run("SELECT madpca.pca_sparse_project('cells', 'pc', 'o', 'r', 'c', 'v', 50000, 200)")
    variances = "SELECT var_samp(row_vec[1]), count(*) FROM o GROUP BY g ORDER BY g"
    expected = "SELECT std_dev ^ 2, 50000 FROM pc WHERE row_id = 1 ORDER BY g"
    assert_allclose(lab.matrix(variances), lab.matrix(expected))


def test_nulls_zeros_and_tiny_values(lab):
    x = np.array([[1.0, 0], [0, 2], [0, 0], [4, 1]])
    store(lab, x)
    lab.run("INSERT INTO cells VALUES (NULL, 1, 1), (NULL, NULL, 0), (0, 1, 2), (1e-300, 2, 3)")
    train(lab, x, "1")
    assert_trained(lab, x)
    project(lab, x)
    assert_projected(lab, x)


@pytest.mark.parametrize("function", ["train", "project"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("INSERT INTO cells VALUES (0, 1, 1)", "row 1, column 1 is duplicated"),
        ("INSERT INTO cells VALUES (1, 0, 1)", '"c" holds the index 0'),
        ("INSERT INTO cells VALUES (1, 1, 0)", '"r" holds the index 0'),
        ("INSERT INTO cells VALUES (1, 1, 9999999999)", "index 9999999999, not a whole number from 1 to 3"),
        ("INSERT INTO cells VALUES (1, NULL, 1)", "index NULL"),
        ("ALTER TABLE cells ALTER r TYPE numeric USING r + 0.5", "index 1.5"),
        ("INSERT INTO cells VALUES ('NaN', 2, 1)", "row 1, column 2 holds NaN"),
        ("INSERT INTO cells VALUES ('-Infinity', 2, 1)", "holds -Infinity"),
        ("ALTER TABLE cells ALTER v TYPE text", "is text, not a number"),
        ("DELETE FROM cells", "is empty"),
    ],
)
def test_bad_cells(lab, function, change, message):
    x = np.eye(3)
    store(lab, x)
    train(lab, x, "1")
    lab.run(change if function == "project" else f"{change}; DROP TABLE pc, pc_mean")
    with pytest.raises(psycopg.Error, match=message):
        project(lab, x) if function == "project" else train(lab, x, "1")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("train('cells', 'new', 'r', 'c', 'v', 0, 3, 1)", "row_dim must be at least 1"),
        ("train('cells', 'new', 'r', 'c', 'v', 3, NULL, 1)", "col_dim must be at least 1"),
        ("train('cells', 'new', 'r', 'c', 'v', 3, 5, 4)", "allow at most 3"),
        ("train('cells', 'new', 'r', 'c', 'v', 3, 1000000, 1)", "need about"),
        ("train('cells', 'new', 'r', 'nope', 'v', 3, 3, 1)", "does not exist .col_id"),
        ("project('cells', 'pc', 'o', 'r', 'c', 'v', 3, 4)", "has 3 features, but .* has 4"),
    ],
)
def test_bad_arguments(lab, call, message):
    store(lab, np.eye(3))
    train(lab, np.eye(3), "1")
    with pytest.raises(psycopg.Error, match=message):
        lab.run(f"SELECT madpca.pca_sparse_{call}")
