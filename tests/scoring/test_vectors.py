"""pgvector's types as input to every function, and the index on what comes out."""

import numpy as np
import oracle
import psycopg
import pytest
from support import ERRORS, every_interface, every_method

import madpca

pytestmark = pytest.mark.needs("vector")
every_type = pytest.mark.parametrize("kind", ["vector", "halfvec", "sparsevec", "real[]"])
WIDTH = 40


def embed(lab, x, kind="vector", name="t", **extra):
    """Stores the rows as that type, and returns them as it rounded them."""
    lab.table(name, x, as_array=True, **extra)
    type_ = kind if kind == "real[]" else f'"Ext".{kind}({len(x[0])})'
    lab.run(f"ALTER TABLE {name} ALTER x TYPE {type_} USING x::{type_}")
    return np.asarray(x).astype(np.float16 if kind == "halfvec" else np.float32).astype(float)


def read(lab, column, table):
    return lab.matrix(f"SELECT {column}::real[]::float8[] FROM {table} ORDER BY id")


def assert_single_precision(found, x):
    expected = np.cov(oracle.centred(x), rowvar=False).reshape(found.covariance.shape)
    sd = np.sqrt(expected.diagonal())
    assert (np.abs(found.covariance - expected) <= 1e-5 * np.outer(sd, sd)).all()
    assert (np.abs(found.mean - x.mean(axis=0)) <= 1e-6 * sd + 1e-13 * np.abs(found.mean)).all()


@every_type
@every_method
def test_every_method_reads_every_type(lab, kind, method):
    x = embed(lab, oracle.correlated(90, 6), kind)
    lab.run("CREATE VIEW first AS SELECT * FROM t WHERE id <= 50")
    lab.run("CREATE VIEW rest AS SELECT * FROM t ORDER BY id OFFSET 50")
    assert_single_precision(lab.db.moments("t", method=method)[0], x)
    model = lab.db.fit("m", "first", method=method).update("rest", method=method).refit("n", scale=True)
    np.testing.assert_allclose(model.explained_variance_, oracle.pca(x, scale=True).eigenvalues, rtol=1e-5)


@every_type
@pytest.mark.parametrize("width", [5, WIDTH])
def test_every_function_takes_every_type(lab, kind, width):
    x = embed(lab, oracle.correlated(60, width), kind)
    lab.run("INSERT INTO t VALUES (61, NULL)")
    lab.run("SELECT madpca.fit('m', 't', n_components => 3, method => 'aggregates')")
    expected = oracle.pca(x)
    scores = expected.scores[:, :3]
    rebuilt = scores @ expected.components[:3] + x.mean(axis=0)
    lab.run("SELECT madpca.apply('m', 't', 'plain'), madpca.apply('m', 't', 'seen', as_view => true)")
    lab.run(
        "SELECT madpca.apply('m', 't', 'full_', diagnostics => true), madpca.inverse('m', 'plain', 'back')"
    )
    lab.run("CALL madpca.apply_in_place('m', 't', 'scores')")
    for found in [
        *(read(lab, "scores", table) for table in ("plain", "seen", "full_", "t")),
        read(lab, "madpca.project('m', x)", "t"),
    ]:
        np.testing.assert_allclose(found, [*scores, [np.nan] * 3], atol=1e-5)
    np.testing.assert_allclose(read(lab, "x", "back"), [*rebuilt, [np.nan] * width], atol=1e-5)
    errors = lab.matrix("SELECT reconstruction_error FROM full_ WHERE id <= 60 ORDER BY id")
    np.testing.assert_allclose(errors[:, 0], ((x - rebuilt) ** 2).sum(axis=1), rtol=1e-4)
    explained = lab.rows("SELECT feature, expected FROM t, madpca.explain_outlier('m', x) WHERE id = 1")
    assert dict(explained) == pytest.approx({f"x[{j + 1}]": value for j, value in enumerate(rebuilt[0])})
    types = lab.rows("SELECT pg_typeof(scores)::text, pg_typeof(madpca.project('m', x))::text FROM t LIMIT 1")
    assert set(types[0]) == {"double precision[]" if kind == "real[]" else '"Ext".vector'}


@pytest.mark.parametrize(
    "options", [{}, {"center": False}, {"scale": True, "whiten": True}, {"missing": "mean"}], ids=str
)
@pytest.mark.parametrize("factor", [1, 1e-25, 1e25])
def test_scores_are_accurate_far_from_the_origin(lab, options, factor):
    x = embed(lab, (oracle.correlated(80, WIDTH) + 1e4) * factor)
    lab.run("INSERT INTO t VALUES (81, NULL)")
    model = lab.db.fit("m", "t", n_components=4, method="client", **options)
    expected = model.transform([*x, [np.nan] * WIDTH])
    lab.force_parallel()
    model.apply("t", "s")
    tolerance = 1e-6 * np.nanmax(np.abs(expected))
    np.testing.assert_allclose(read(lab, "scores", "s"), expected, rtol=0, atol=tolerance)
    np.testing.assert_allclose(
        read(lab, "madpca.project('m', x)", "t")[:80], expected[:80], rtol=0, atol=tolerance
    )


def test_each_group_projects_its_own_vectors(lab):
    x = embed(lab, oracle.correlated(100, WIDTH), g=("integer", [0, 1] * 50))
    lab.db.fit("m", "t", group_by="g", features="x", n_components=2, method="client").apply("t", "s")
    projected = read(lab, "madpca.project('m', x, jsonb_build_object('g', g))", "t")
    for found in (projected, read(lab, "scores", "s")):
        for g in (0, 1):
            np.testing.assert_allclose(found[g::2], oracle.pca(x[g::2]).scores[:, :2], atol=1e-5)
    assert lab.value("""SELECT madpca.project('m', x, '{"g": 7}') FROM t""") is None


@every_interface
def test_a_search_uses_the_index_on_the_scores(lab, interface):
    x = embed(lab, oracle.correlated(400, WIDTH))
    lab.db.fit("m", "t", n_components=8, method="client")
    lab.call(interface, "apply", "m", "t", "s")
    lab.run('CREATE INDEX nearest ON s USING hnsw (scores "Ext".vector_l2_ops); ANALYZE s')
    lab.run(f'SET search_path = {lab.schema}, "Ext"')
    query = "SELECT id FROM s ORDER BY scores <-> madpca.project('m', $1::vector) LIMIT 10"
    vector = str(x[7].tolist())
    assert "Index Scan using nearest" in str(lab.rows(f"EXPLAIN {query}", vector))
    lab.run(f"SET plan_cache_mode = force_generic_plan; PREPARE search AS {query}")
    assert "Index Scan using nearest" in str(lab.rows(f"EXPLAIN EXECUTE search('{vector}')"))
    scores = oracle.pca(x).scores[:, :8]
    nearest = np.linalg.norm(scores - scores[7], axis=1).argsort()[:10] + 1
    assert [id_ for (id_,) in lab.rows(query, vector)] == nearest.tolist()


@pytest.mark.parametrize("row", ["'{1,2}'", "ARRAY[1, 2]", "ARRAY[1.0, 2]", "'{1,2}'::real[]"])
def test_other_arguments_still_mean_float8(lab, row):
    x = oracle.correlated(20, 2)
    lab.table("t", x)
    lab.db.fit("m", "t", n_components=1)
    expected = oracle.pca(x).components[0] @ ([1, 2] - x.mean(axis=0))
    assert lab.value(f"SELECT madpca.project('m', {row})") == pytest.approx([expected], rel=1e-12)
    assert lab.value(f"SELECT count(*) FROM madpca.explain_outlier('m', {row})") == 2


def test_a_wrong_vector_is_named(lab):
    embed(lab, oracle.correlated(60, WIDTH))
    model = lab.db.fit("m", "t", n_components=2, method="client")
    embed(lab, np.ones((1, 3)), name="short")
    with pytest.raises(
        ERRORS, match='column "x" is ragged: expected arrays of length 40, found one of length 3'
    ):
        model.apply("short", "s")
    with pytest.raises(ERRORS, match='model "m" needs 40 values'):
        lab.run("SELECT madpca.project('m', x) FROM short")
    with pytest.raises(ERRORS, match='model "other" does not exist'):
        lab.run("SELECT madpca.project('other', x) FROM t")


_RANDOM = np.random.default_rng(0)
_HARD = {
    "offset": _RANDOM.normal(size=(3000, 5)) + 1e6,
    "units": oracle.correlated(500, 5) * [1e-30, 1e-10, 1, 1e10, 1e30],
    "constant": np.column_stack([np.full(2500, 0.1), _RANDOM.normal(size=2500)]),
    "two values": _RANDOM.choice([0.1, 0.7], size=(9000, 1)).repeat(3, axis=1),
    "outlier": np.vstack([np.full(3, 4e3), _RANDOM.choice([-1, 1], size=(3000, 1)).repeat(3, axis=1)]),
    "drift": np.arange(9000)[:, None] ** [1.0, 2.0],
    "several tiles": oracle.correlated(1100, 83),
    "one feature": _RANDOM.normal(size=(2, 1)),
}


@pytest.mark.parametrize("case", _HARD)
def test_blocks_keeps_five_digits(lab, case):
    x = embed(lab, _HARD[case])
    lab.force_parallel()
    assert_single_precision(lab.db.moments("t", method="blocks")[0], x)


@pytest.mark.parametrize("source", ["t", "shuffled"])
def test_blocks_takes_groups_and_gaps(lab, source):
    x = embed(lab, oracle.correlated(60, 4), g=("integer", [0, 1] * 30))
    lab.run(
        "INSERT INTO t VALUES (61, NULL, 0); CREATE VIEW shuffled AS SELECT * FROM t ORDER BY -id LIMIT 99"
    )
    options = {"features": "x", "group_by": "g", "method": "blocks"}
    even, odd = lab.db.moments(source, **options)
    assert (even.n, even.rows_dropped, odd.rows_dropped) == (30, 1, 0)
    assert_single_precision(even, x[::2])
    assert_single_precision(odd, x[1::2])
    filled = lab.db.moments(source, missing="mean", **options)[0]
    assert_single_precision(filled, np.vstack([x[::2], x[::2].mean(axis=0)]))


@pytest.mark.parametrize("interface", ["sql", "python"])
def test_blocks_fits_dependent_features(lab, interface):
    x = embed(lab, oracle.correlated(200, 4) @ np.random.default_rng(1).normal(size=(4, WIDTH)))
    found = lab.fit((interface, "blocks"), "t").explained_variance_
    expected = oracle.pca(x).eigenvalues
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6 * expected[0])


def test_pgvector_may_come_later_move_and_serve_without_cube(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection, madpca.connect(connection) as db:
        assert "blocks" not in db.install(extensions=False).methods
        connection.execute('CREATE SCHEMA "100% $$"; CREATE EXTENSION vector SCHEMA "100% $$"')
        connection.execute("""
            CREATE TABLE t AS SELECT id, sin(id) AS a, cos(id) AS b,
                ARRAY(SELECT sin(id * j) FROM generate_series(1, 80) j)::"100% $$".vector AS x
            FROM generate_series(1, 400) id; ANALYZE t""")
        assert "blocks" in db.install(extensions=False).methods
        assert db.fit("columns", "t", features=["a", "b"]).method == "aggregates"
        with pytest.raises(madpca.Error, match="takes only a pgvector column"):
            db.moments("t", features=["a", "b"], method="blocks")
        blocks = db.fit("m", "t", features="x", n_components=2, method="blocks")
        exact = db.fit(None, "t", features="x", n_components=2, method="client")
        np.testing.assert_allclose(blocks.explained_variance_, exact.explained_variance_, rtol=1e-5)
        assert db.fit(None, "t", features="x").method in {"blocks", "numpy"}
        blocks.apply("t", "s")
        connection.execute("ALTER EXTENSION vector SET SCHEMA public")
        same = "SELECT max(scores <-> madpca.project('m', x)) FROM s JOIN t USING (id)"
        assert connection.execute(same).fetchone()[0] < 1e-5
        db.install(extensions=False)
        db.uninstall(force=True)
        left = "SELECT count(*) FROM pg_depend WHERE refobjid = 'madpca'::regnamespace"
        assert connection.execute(left).fetchone() == (0,)
