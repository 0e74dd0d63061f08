"""Connections, SQLAlchemy, data frames and reprs."""

import datetime
import enum
import threading
from typing import ClassVar

import numpy as np
import oracle
import pandas
import polars
import psycopg
import pytest
import sqlalchemy as sa
from numpy.testing import assert_allclose
from psycopg.rows import dict_row
from sklearn.decomposition import PCA
from sqlalchemy.orm import DeclarativeBase, Session
from support import SCHEMA

import madpca
import madpca.db.progress
import madpca.fitting.client_scan

X = oracle.correlated(30, 3)


@pytest.fixture
def engine(lab):
    lab.table("t", X)
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(lab.dsn))
    yield engine
    engine.dispose()


@pytest.mark.parametrize("kind", ["psycopg", "connection", "session"])
@pytest.mark.parametrize("method", ["auto", "client"])
def test_a_borrowed_connection_stays_the_callers(lab, engine, kind, method):
    opened = {
        "psycopg": lambda: psycopg.connect(
            lab.dsn, row_factory=dict_row, cursor_factory=psycopg.ClientCursor
        ),
        "connection": engine.connect,
        "session": lambda: Session(engine),
    }
    with opened[kind]() as target:
        with madpca.connect(target, SCHEMA) as db:
            db.fit("m", "t", method=method)
            with pytest.raises(madpca.NotFoundError):
                db.fit("bad", "nothing")
            oracle.assert_model(db.model("m"), X)  # the error did not end the transaction
        assert lab.db.models() == []
        target.rollback()
        assert db.models() == []
        target.execute(
            "DELETE FROM t WHERE id > 9" if kind == "psycopg" else sa.text("DELETE FROM t WHERE id > 9")
        )
        db.fit("m", "t", method=method)
        target.commit()
    oracle.assert_model(lab.db.model("m"), X[:9])


def test_an_engine_or_a_url_commits_each_call(lab, engine, monkeypatch):
    madpca.connect(engine, SCHEMA).fit("a", "t")
    info = lab.connection.info
    query = {"host": info.host, "port": str(info.port), "options": f"-csearch_path={lab.schema}"}
    url = sa.URL.create("postgresql+psycopg", info.user, info.password, database=info.dbname, query=query)
    with madpca.connect(url, SCHEMA) as db:
        db.fit("b", "t")
    monkeypatch.setenv("DATABASE_URL", lab.dsn)
    monkeypatch.setenv("MADPCA_SCHEMA", SCHEMA)
    with madpca.connect() as db:
        db.fit("c", "t")
    assert [row["model"] for row in lab.db.models()] == ["a", "b", "c"]


class Kind(enum.Enum):
    GOOD = "it's 100% :good\\"


def test_tables_and_selects_as_sources(lab, engine):
    lab.run("ALTER TABLE t ADD kind text DEFAULT 'GOOD', ADD day date DEFAULT '2020-01-02', ADD note text")
    lab.run("UPDATE t SET note = $1", Kind.GOOD.value)
    kind = sa.Column("kind", sa.Enum(Kind, native_enum=False))
    t = sa.Table("t", sa.MetaData(), kind, schema=lab.schema, autoload_with=engine)
    oracle.assert_model(lab.db.fit("whole", t), X)
    select = sa.select(t.c.id, t.c.x1, (t.c.x2 * 2).label("50% more")).where(
        t.c.id.in_(range(1, 21)),
        t.c.id % 1 == 0,
        t.c.kind == Kind.GOOD,
        t.c.note == Kind.GOOD.value,
        t.c.day > datetime.date(2020, 1, 1),
    )
    model = lab.db.fit("part", select)
    oracle.assert_model(model, X[:20, :2] * [1, 2])
    assert model.apply(select, sa.table("out", schema=lab.schema)) == 20
    assert lab.value("SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()") == 0


@pytest.mark.parametrize("group_by", [[], ["g"]])
def test_score_expressions(lab, engine, group_by):
    lab.run("ALTER TABLE t ADD g timestamptz DEFAULT '2020-01-01'; SET TimeZone = 'Asia/Tokyo'")
    t = sa.Table("t", sa.MetaData(), autoload_with=engine)
    pc1, pc2 = lab.db.fit("m", t, n_components=2, group_by=group_by).score_columns(t)
    with engine.connect() as connection:
        found = connection.execute(sa.select(pc1, pc2).where(pc1 > 0).order_by(t.c.id)).all()
    expected = oracle.pca(X).scores[:, :2]
    assert_allclose(found, expected[expected[:, 0] > 0])


def test_translated_schemas_and_mapped_subclasses(lab, engine):
    class Base(DeclarativeBase):
        pass

    class Row(Base):
        __table__ = sa.Table(
            "t",
            Base.metadata,
            sa.Column("id", sa.Integer, primary_key=True),
            *(sa.Column(name, sa.Double) for name in ("x1", "x2", "x3")),
            sa.Column("kind", sa.CHAR(6)),
            schema="tenant",
        )
        __mapper_args__: ClassVar = {"polymorphic_on": "kind"}

    class Early(Row):
        __mapper_args__: ClassVar = {"polymorphic_identity": "early"}

    lab.run(
        "ALTER TABLE t ADD kind char(6); UPDATE t SET kind = CASE WHEN id <= 10 THEN 'early' ELSE 'late' END"
    )
    translating = engine.execution_options(schema_translate_map={"tenant": lab.schema})
    db = madpca.connect(translating, SCHEMA)
    for source, rows in ((Row, X), (sa.select(Row), X), (Early, X[:10])):
        oracle.assert_model(db.fit(None, source), rows)
    model = db.fit("m", Row, group_by="kind")
    assert (
        model.apply(Early, sa.table("out", schema="tenant")) == lab.value("SELECT count(pc1) FROM out") == 10
    )
    with translating.connect() as connection:
        assert connection.scalar(sa.select(sa.func.count(model.score_columns(Row)[0]))) == 30


def test_a_row_with_labels_is_read_by_name(lab):
    lab.table("t", X)
    model, expected = lab.db.fit("m", "t"), oracle.pca(X).scores[0]
    named = {"x3": X[0, 2], "note": "a", "x1": X[0, 0], "x2": X[0, 1]}
    for row in (named, pandas.Series(named), pandas.Series(X[0])):
        assert_allclose(model.transform(row), expected)
        assert_allclose(model.project(row), expected)
    with pytest.raises(madpca.InputError, match="no value for 'x2'"):
        model.project({"x1": 1, "x3": 1})


def test_the_attributes_are_scikit_learns(lab):
    lab.table("t", X)
    model, peer = lab.db.fit(None, "t", n_components=2), PCA(2, svd_solver="full").fit(X)
    for name in (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
        "mean_",
    ):
        assert_allclose(getattr(model, name), getattr(peer, name))
    assert (model.n_samples_, model.scale_.tolist()) == (30, [1, 1, 1])
    assert_allclose(model.transform(X[0]), peer.transform(X)[0])
    with pytest.raises(madpca.InputError, match="not stored"):
        model.apply("t", "out")


@pytest.mark.parametrize("library", [pandas, polars], ids=["pandas", "polars"])
def test_data_frames_are_matched_by_name(lab, library):
    lab.table("t", X)
    model = lab.db.fit("m", "t", scale=True, whiten=True)
    frame = library.DataFrame({"note": ["a"] * 30, "x3": X[:, 2], "x1": X[:, 0], "x2": X[:, 1]})
    scores = model.transform(frame)
    assert_allclose(scores, model.transform(X))
    assert_allclose(model.to_sklearn().transform(frame[["x1", "x2", "x3"]]), scores)
    assert_allclose(
        model.inverse_transform(library.DataFrame({f"pc{j + 1}": scores[:, j] for j in (2, 0, 1)})), X
    )
    gappy = library.DataFrame({"x1": [1, None], "x2": [1, 2], "x3": [True, False]})
    gappy = gappy.convert_dtypes() if library is pandas else gappy
    assert np.isnan(model.transform(gappy)).all(axis=1).tolist() == [False, True]
    for bad, message in [
        (frame[["x1", "x3"]], "no column 'x2'"),
        (library.DataFrame({"x1": ["a"], "x2": [1], "x3": [1]}), "'x1' of the data frame is text"),
        ([["a", 1, 1]], "not a table of numbers"),
        (X[:, :2], "needs 3 values a row, not 2"),
        ([1, np.inf, 1], '"x2" holds infinity'),
    ]:
        with pytest.raises(madpca.InputError, match=message):
            model.transform(bad)
    loadings = getattr(model.loadings(), f"to_{library.__name__}")()
    assert_allclose(loadings["loading"].to_numpy(), model.components_.ravel())


def test_reprs(lab):
    lab.table("t", [(1, 2), (2, 4), (3, 6)], ["<b>\x1b", "y"])
    assert repr(lab.db.fit("m", "t", n_components=1)).splitlines() == [
        f"<Model 'm': 1 component of 2 features, 3 rows of {lab.schema}.t>",
        "component  eigenvalue  proportion  cumulative",
        "        1           5           1           1",
    ]
    (moments,) = lab.db.moments("t")
    assert repr(moments).splitlines()[::2] == ["<Moments of 3 rows, 0 dropped>", "<b>\\x1b     2        1"]
    assert "<td>&lt;b&gt;\\x1b</td>" in lab.db.model("m").loadings()._repr_html_()


def test_notices_and_progress_go_to_standard_error(lab, capsys, monkeypatch):
    monkeypatch.setattr(madpca.db.progress, "_DELAY_SECONDS", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    shares = []
    monkeypatch.setattr(madpca.db.progress.Progress, "advance", lambda _, share: shares.append(share))
    lab.table("t", oracle.correlated(40_000, 2))
    for method in ("aggregates", "client"):
        shares.clear()
        madpca.connect(lab.connection, SCHEMA, progress=True).moments("t", method=method)
        assert sum(shares) == pytest.approx(1, abs=0.05)
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count('NOTICE: features: "x1", "x2"')) == ("", 2)


def test_client_connections_share_one_snapshot(lab, monkeypatch):
    x = oracle.correlated(40_000, 2)
    lab.table("t", x)
    monkeypatch.setattr(madpca.fitting.client_scan, "_SECONDS_WORTH_A_CONNECTION", 1e-9)
    monkeypatch.setattr("os.cpu_count", lambda: 3)
    opened = []
    with madpca.connect(lab.dsn, SCHEMA) as db:
        open_another = db._link.open_another

        def write_then_open():
            lab.run("UPDATE t SET x1 = 0 WHERE id % 7 = $1", len(opened))
            opened.append(open_another())
            return opened[-1]

        monkeypatch.setattr(db._link, "open_another", write_then_open)
        oracle.assert_model(db.fit("m", "t", method="client", memory_mb=200), x)
    assert [connection.closed for connection in opened] == [True] * 3
    assert not [thread for thread in threading.enumerate() if "ThreadPool" in thread.name]


def test_passwords_appear_nowhere(lab, tmp_path):
    for target in (
        "postgresql://u:s3cr3t%zz@/x",
        "password=s3cr3t s3cr3t",
        f"host={tmp_path} password=s3cr3t",
    ):
        with pytest.raises(madpca.Error) as raised:
            madpca.connect(target)
        assert "s3cr3t" not in f"{raised.value} {raised.value.__cause__}"
    password = lab.connection.info.password or "s3cr3t"
    with madpca.connect(psycopg.conninfo.make_conninfo(lab.dsn, password=password)) as db:
        info = lab.connection.info
        assert repr(db) == f"<madpca.Database on {info.user}@{info.host}:{info.port}/{info.dbname}>"


@pytest.mark.local
@pytest.mark.needs("binaries")
def test_embedded():
    with madpca.embedded() as db:
        with psycopg.connect(db.dsn) as connection:
            connection.execute("CREATE TABLE t AS VALUES (1, 2), (2, 4), (3, 6)")
        assert db.fit("m", "t").explained_variance_[0] == pytest.approx(5)
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(db.dsn)
