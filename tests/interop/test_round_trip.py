"""load and scores: data frames and files into the database and out of it."""

import datetime as dt
import io
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import oracle
import pandas as pd
import polars as pl
import psycopg
import pyarrow as pa
import pytest
import sqlalchemy as sa
from hostile import SETTINGS
from numpy.testing import assert_allclose
from pyarrow import parquet
from support import SCHEMA, new_role

import madpca

X = oracle.correlated(40, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
TEXTS = ["", "NULL", "\\N", 'a\t"b",\n\\', " é😀 ", None]
MOMENT = dt.datetime(1969, 12, 31, 23, 59, 59, 999999)
# By the column's name: its values and its type in the database.
COLUMNS = {
    'Odd "name" %s {0} $1 @.x': (TEXTS, "text"),
    "select": ([2**63 - 1, -(2**63), 0, 1, 2**53 + 1, None], "bigint"),
    "é" * 31: ([5e-324, 1.7e308, -0.0, float("inf"), 0.1, None], "double precision"),
    "flag": ([True, False] * 2 + [None] * 2, "boolean"),
    "day": ([dt.date(1, 1, 1), dt.date(9999, 12, 31), dt.date(2000, 1, 1)] + [None] * 3, "date"),
    "naive": ([MOMENT, None] * 3, "timestamp without time zone"),
    "aware": ([MOMENT.replace(tzinfo=dt.timezone.utc), None] * 3, "timestamp with time zone"),
    "time": ([MOMENT.time(), None] * 3, "time without time zone"),
    "span": ([dt.timedelta(-400, 1, 1), None] * 3, "interval"),
    "price": ([Decimal("-12345678901234567890.01"), None] * 3, "numeric(22,2)"),
    "bytes": ([b"\0\xff", b"", None] * 2, "bytea"),
    "list": ([[1.5, None], [], None] * 2, "double precision[]"),
    "tags": ([["a", None, ""], None, ["b"]] * 2, "text[]"),
}
TABLE = pa.table({name: values for name, (values, _) in COLUMNS.items()})


def types_of(lab, table):
    query = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = $1::regclass"
    return dict(lab.rows(f"{query} AND attnum > 0 ORDER BY attnum", table))


def exists(lab, table):
    return lab.value("SELECT to_regclass($1) IS NOT NULL", table)


@pytest.mark.parametrize(
    "frame",
    [
        pa.concat_tables([TABLE[:1], TABLE[1:]]),
        pl.DataFrame(TABLE),
        TABLE.to_pandas(types_mapper=pd.ArrowDtype),
        pd.DataFrame({name: values for name, (values, _) in COLUMNS.items()}, dtype=object),
    ],
    ids=["arrow", "polars", "pandas on arrow", "pandas of objects"],
)
def test_load_keeps_every_value(lab, frame):
    assert lab.db.load(frame, '"My %s Table"') == 6
    assert types_of(lab, '"My %s Table"') == {name: kind for name, (_, kind) in COLUMNS.items()}
    assert lab.dicts('SELECT * FROM "My %s Table"') == TABLE.to_pylist()


def test_load_reads_the_types_of_pandas_and_polars(lab):
    key = uuid.uuid4()
    frame = pd.DataFrame(
        {
            0: [1.5, np.nan],
            "n": pd.array([2**53 + 1, None], "Int64"),
            "u": np.array([2**64 - 1, 0], "uint64"),
            "kind": pd.Categorical(["b", None], ["z", "b"]),
            "bin": pd.cut([1, 9], [0, 2]),
            "at": pd.to_datetime(["2020-06-01 09:00", None]).as_unit("ns").tz_localize("Asia/Tokyo"),
            "key": [key, None],
            "none": [None, None],
        }
    )
    lab.db.load(frame, "p")
    at = dt.datetime(2020, 6, 1, tzinfo=dt.timezone.utc)
    assert lab.columns("p") == list(map(str, frame))
    assert lab.rows("SELECT * FROM p") == [
        (1.5, 2**53 + 1, 2**64 - 1, "b", "(0, 2]", at, key, None),
        (None, None, 0, None, None, None, None, None),
    ]
    schema = {"c": pl.Categorical, "e": pl.Enum(["x", "y"]), "v": pl.Array(pl.Float32, 2), "f": pl.Float64}
    lab.db.load(
        pl.DataFrame([["a", None], [None, "y"], [[1, 2], None], [np.nan, None]], schema, orient="col"), "q"
    )
    assert lab.rows("SELECT c, e, v, f::text FROM q") == [("a", None, [1, 2], "NaN"), (None, "y", None, None)]


@pytest.mark.parametrize(
    ("frame", "columns"),
    [
        (FRAME[FRAME.a > FRAME.a.median()], "a b c"),
        (FRAME.rename_axis("id"), "id a b c"),
        (FRAME.rename(index=str), "index a b c"),
        (FRAME.set_index(["a", "b"]), "a b c"),
        (FRAME.set_index("a", drop=False), "a b c"),
    ],
)
def test_an_index_is_kept_unless_it_only_numbers_the_rows(lab, frame, columns, tmp_path):
    lab.db.load(frame, "t")
    assert lab.columns("t") == columns.split()
    if frame.index.names == [None] and columns == "a b c":
        frame.to_parquet(tmp_path / "f.parquet")
        lab.shell("load", tmp_path / "f.parquet", "u")
        assert lab.dicts("SELECT * FROM u") == lab.dicts("SELECT * FROM t")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (X, "not a ndarray"),
        (pl.Series([1]), "cannot read the rows"),
        (pd.DataFrame(), "no columns"),
        (pd.DataFrame(X, columns=["a", "b", "a"]), '2 columns have the name "a"'),
        (pd.DataFrame({"a": [1], "": [1]}), "column 2 has no name"),
        (pd.DataFrame({"é" * 32: [1]}), "longer than 63 bytes"),
        (pd.DataFrame({"xmin": [1]}), '"xmin" conflicts'),
        (pd.DataFrame({"a": [1, "x"]}), 'column "a"'),
        (pd.DataFrame({"a": [MOMENT.date(), MOMENT]}, dtype=object), "would become"),
        (pd.DataFrame({"a": [MOMENT, MOMENT.replace(tzinfo=dt.timezone.utc)]}), "would become"),
        (pd.DataFrame({"a": ["x", b"x"]}), "would become"),
        (pl.DataFrame({"a": [object()]}), 'column "a" of type'),
        (pd.DataFrame({"a": [2**70]}), 'column "a"'),
        (pd.DataFrame({"a": [{"b": 1}]}), 'column "a" of type struct'),
        (pd.DataFrame({"a": pd.period_range("2020", periods=2)}), 'column "a" of type'),
        (pd.DataFrame({"a": np.array([1], "M8[ns]")}), '"a" exactly.*\n.*microsecond'),
        (pd.DataFrame({"a": ["x"] * 50_000 + ["\0"]}), "0x00.*\n.*line 50001, column a"),
    ],
)
def test_a_bad_frame_is_explained_and_changes_nothing(lab, frame, message):
    lab.db.load(FRAME, "old")
    for name in ("old", "new"):
        with pytest.raises(madpca.InputError, match=message):
            lab.db.load(frame, name, replace=True)
    assert not exists(lab, "new")
    assert (lab.matrix("SELECT * FROM old") == X).all()


def test_replace_keeps_what_is_on_the_table(lab):
    lab.db.load(FRAME, "t")
    with pytest.raises(madpca.AlreadyExistsError, match="replace"):
        lab.db.load(FRAME, "t")
    lab.run("CREATE UNIQUE INDEX ON t (a); CREATE VIEW v AS SELECT * FROM t; GRANT SELECT ON t TO PUBLIC")
    lab.run("SET quote_all_identifiers = on")
    assert lab.db.load(FRAME[["c", "a", "b"]][:5], "t", replace=True) == 5
    with pytest.raises(madpca.Error, match="duplicate key"):
        lab.db.load(pd.concat([FRAME, FRAME]), "t", replace=True)
    assert (lab.matrix("SELECT * FROM v") == X[:5]).all()
    assert lab.value("SELECT has_table_privilege('public', 't', 'SELECT')")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE INDEX i ON t (a)", "lose index"),
        ("CREATE VIEW v AS SELECT a FROM t", "on view"),
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY", "lose row security"),
        ("GRANT SELECT ON t TO PUBLIC", "lose its owner or grants"),
        ("GRANT SELECT (a) ON t TO PUBLIC", "lose grants on columns"),
        (
            "ALTER DEFAULT PRIVILEGES IN SCHEMA {} GRANT SELECT ON TABLES TO PUBLIC",
            "lose its owner or grants",
        ),
        ("CREATE TABLE child () INHERITS (t)", "not a plain table"),
        ("ALTER TABLE t RENAME TO u; CREATE VIEW t AS TABLE u", "not a plain table"),
    ],
)
def test_only_a_bare_table_gets_other_columns(lab, statement, message):
    lab.db.load(FRAME[["b"]], "t")
    lab.db.load(FRAME, "t", replace=True)
    lab.run(statement.format(lab.schema))
    with pytest.raises(madpca.Error, match=message):
        lab.db.load(FRAME[["a"]], "t", replace=True)
    assert (lab.matrix("SELECT * FROM t") == X).all()


def test_replace_never_reaches_other_tables(lab):
    lab.db.load(FRAME, "t")
    lab.run("ALTER TABLE t ADD UNIQUE (a); CREATE TABLE u (a float8 REFERENCES t (a) ON DELETE CASCADE)")
    with pytest.raises(madpca.Error, match="foreign key"):
        lab.db.load(FRAME, "t", replace=True)
    with pytest.raises(madpca.Error, match="not a plain table of yours"):
        lab.db.load(FRAME, f'"{SCHEMA}"._fits', replace=True)


@pytest.mark.needs("superuser")
def test_a_reader_loads_and_scores_only_its_own_rows(lab):
    lab.db.load(FRAME, "t")
    lab.db.fit("m", "t")
    with new_role(lab.dsn) as (role, dsn), madpca.connect(dsn, SCHEMA) as db:
        lab.run(f"SELECT madpca.grant_access('{role}'); GRANT ALL ON SCHEMA {lab.schema} TO {role}")
        lab.run(f"GRANT ALL ON t TO {role}; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
        lab.run(f"CREATE POLICY p ON t USING (a > {np.median(X[:, 0])})")
        assert [len(db.model("m").scores("t", diagnostics=d)) for d in (False, True)] == [20, 20]
        with pytest.raises(madpca.Error, match="row-level security"):
            db.load(FRAME, "t", replace=True)
        assert db.load(FRAME, "mine") == 40
    assert lab.value("SELECT count(*) FROM t") == 40


def test_loads_of_one_table_take_turns(lab):
    def load(i):
        with madpca.connect(lab.dsn, SCHEMA) as db:
            return db.load(FRAME.rename(columns={"a": f"a{i % 2}"}), "t", replace=True)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(load, range(8))) == [40] * 8
    assert lab.value("SELECT count(*) FROM t") == 40


# Without diagnostics NumPy scores the rows, and with them the server does.
@pytest.mark.parametrize("diagnostics", [False, True])
def test_scores_return_what_load_took(lab, diagnostics):
    lab.db.load(TABLE.append_column("a", [X[:6, 0]]).append_column("b", [X[:6, 1]]), "t")
    model = lab.db.fit("m", "t", features=["a", "b"])
    lab.run(SETTINGS)
    scores = model.scores(sa.table("t", schema=lab.schema), diagnostics=diagnostics)
    assert scores.to_arrow().select(list(COLUMNS)).equals(TABLE)
    assert scores.to_polars()[list(COLUMNS)].equals(pl.DataFrame(TABLE))
    frame = scores.to_pandas()
    assert frame["select"].tolist() == [*COLUMNS["select"][0][:5], pd.NA]
    assert_allclose(frame[["pc1", "pc2"]], oracle.pca(X[:6, :2]).scores, atol=1e-12)
    assert len(scores) == len(list(scores)) == 6
    assert "(6 rows)" in repr(scores)


@pytest.mark.parametrize(
    ("fitting", "scoring"),
    [
        ({}, {}),
        ({"whiten": True, "scale": True}, {"n_components": 2, "keep": ["x2", "id"]}),
        ({"missing": "mean", "center": False}, {"keep": "id"}),
        ({"features": ["x1", "flag", "cash"]}, {"keep": "id"}),
        ({"n_components": 1}, {"diagnostics": True, "alpha": 0.3}),
        ({"group_by": "g"}, {"diagnostics": True}),
        ({}, {"layout": "array"}),
    ],
)
def test_scores_are_applys_result(lab, fitting, scoring):
    lab.table("t", [*X.tolist(), [1, None, 1], [np.nan, 1, 1]], g=("text", "ab" * 21))
    lab.run("CREATE VIEW v AS SELECT *, id % 3 = 0 AS flag, (id % 7)::money AS cash FROM t")
    source = "v" if "features" in fitting else "t"
    model = lab.db.fit("m", source, **{"features": ["x1", "x2", "x3"], **fitting})
    model.apply(source, "out", **scoring)
    written, scores = lab.dicts("SELECT * FROM out ORDER BY id"), model.scores(source, **scoring)
    assert scores.columns == lab.columns("out")
    for row, expected in zip(scores, written, strict=True):
        assert row == {name: pytest.approx(value, abs=1e-11) for name, value in expected.items()}


@pytest.mark.parametrize("options", [{}, {"features": "x"}, {"group_by": "g"}], ids=str)
@pytest.mark.parametrize("rows", [0, 3, 30_000])
def test_scores_are_in_the_order_of_the_loaded_rows(lab, options, rows):
    x = oracle.correlated(30_000, 2)
    frame = pd.DataFrame(
        {"a": x[:, 0], "b": x[:, 1], "x": list(x), "g": (-np.arange(len(x)) % 50).astype(str)}
    )
    frame["label"] = [f"{i}{'.' * (i * 7 % 200)}" for i in range(len(x))]
    lab.db.load(frame, "t")
    model = lab.db.fit("m", "t", **{"features": ["a", "b"], **options})
    lab.db.load(frame[:rows], "t", replace=True) if rows else lab.run("DELETE FROM t")
    lab.run("ANALYZE t; SET work_mem = '64kB'")
    lab.force_parallel()
    assert model.scores("t").to_pandas()["label"].tolist() == frame["label"][:rows].tolist()


def test_many_batches_of_numbers_with_one_null(lab):
    x = oracle.correlated(60_000, 3)
    ids = pd.array([*range(-30_000, 29_999), None], "Int16")
    lab.db.load(pd.DataFrame(x).assign(id=ids, half=np.float32(0.5)), "t")
    frame = lab.db.fit("m", "t", exclude=["id", "half"]).scores("t").to_pandas()
    assert frame.pop("id").array.equals(ids)
    assert (frame.pop("half") == 0.5).all()
    assert_allclose(frame, oracle.pca(x).scores, atol=1e-9)


def test_scores_keep_types_that_arrow_lacks(lab):
    lab.table("t", X)
    model = lab.db.fit("m", "t", exclude="id")
    lab.run("CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN age AS integer")
    lab.run("""CREATE VIEW v AS SELECT x1, x2, x3, 'ok'::mood, 3::age, 'a'::char(3) AS c, '{"a": 1}'::jsonb,
        1 / 3.0 AS n, 'NaN'::numeric(5, 2) AS nan, '{ok}'::mood[] AS moods, '[2:3]={1,2}'::int[] AS ints,
        'infinity'::date AS never, '{{1}}'::int[] AS grid FROM t""")
    row = model.scores("v", keep=lab.columns("v")[3:-2]).to_pandas().iloc[0].tolist()
    assert row[:6] == ["ok", 3, "a  ", '{"a": 1}', Decimal("0.33333333333333333333"), None]
    assert [list(cell) for cell in row[6:8]] == [["ok"], [1, 2]]
    for column in ("never", "grid"):
        with pytest.raises(madpca.InputError, match=f'column "{column}" holds'):
            model.scores("v", keep=column)


@pytest.mark.needs("vector")
def test_scores_of_vectors(lab):
    lab.table("t", X, as_array=True)
    lab.run('ALTER TABLE t ALTER x TYPE "Ext".vector(3)')
    scores = lab.db.fit("m", "t", features="x").scores("t").to_pandas()["scores"]
    assert_allclose(np.stack(scores), oracle.pca(X).scores, atol=1e-4)


def test_bad_calls_of_scores(lab):
    lab.db.load(FRAME, "t")
    model = lab.db.fit("m", "t")
    lab.run("UPDATE t SET b = 'Infinity' WHERE a = (SELECT max(a) FROM t)")
    for options, message in [
        ({}, '"b" holds infinity'),
        ({"diagnostics": True}, '"b" holds infinity'),
        ({"keep": ["z"]}, '"z"'),
        ({"n_components": 0}, "n_components"),
        ({"as_view": True}, "no option 'as_view'"),
    ]:
        with pytest.raises(madpca.Error, match=message):
            model.scores("t", **options)


@pytest.mark.parametrize("diagnostics", [False, True])
@pytest.mark.parametrize("borrowed", [False, True])
def test_batches_come_before_the_source_ends(lab, diagnostics, borrowed):
    lab.db.load(FRAME, "t")
    lab.run("CREATE VIEW endless AS SELECT a, b, c, generate_series(1, 1e12::bigint) AS i FROM t")
    with (
        psycopg.connect(lab.dsn) as connection,
        madpca.connect(connection if borrowed else lab.dsn, SCHEMA) as db,
    ):
        batches = db.fit("m", "t").score_batches("endless", diagnostics=diagnostics)
        assert next(batches)["i"][0].as_py() == 1
        with pytest.raises(madpca.Error, match="middle of another call"):
            db.models()
        batches.close()
        assert len(db.models()) == 1


def test_the_load_command_types_a_csv_file_by_all_its_rows(lab, tmp_path):
    header = "Zip Code,late,n,day,note,flag,at,huge,empty\n"
    last = '007,1.5,NA,,"",FALSE,2020-01-01T09:00+09:00,99999999999999999999,\n'
    file = tmp_path / "t.csv"
    file.write_text(header + '1,1,1,2020-01-02,"NA\nb",true,,1,\n' * 40_000 + last + "1,,,,NA,,,,\n")
    assert lab.shell("load", file, "t") == "Wrote 40002 rows to t.\n"
    at = dt.datetime(2020, 1, 1, tzinfo=dt.timezone.utc)
    assert lab.rows("SELECT * FROM t OFFSET 39999") == [
        ("1", 1, 1, dt.date(2020, 1, 2), "NA\nb", True, None, "1", None),
        ("007", 1.5, None, None, "", False, at, "9" * 20, None),
        ("1", None, None, None, "NA", None, None, None, None),
    ]
    for content, message in [
        ("a,b\n1,2\n3\n", "Expected 2 columns"),
        ("", "Empty"),
        ("é\né", "utf-?8|UTF-?8"),
    ]:
        file.write_text(content, "latin-1")
        with pytest.raises(madpca.InputError, match=message):
            lab.shell("load", file, "t", "--replace")
    assert lab.value("SELECT count(*) FROM t") == 40002


def test_the_scores_command(lab, tmp_path):
    file = tmp_path / "t.parquet"
    parquet.write_table(TABLE.append_column("a", [X[:6, 0]]).append_column("b", [X[:6, 1]]), file)
    lab.shell("load", file, "t")
    lab.db.fit("m", "t", features=["a", "b"])
    printed = pd.read_csv(io.StringIO(lab.shell("scores", "m", "t")))
    assert_allclose(printed[["pc1", "pc2"]], oracle.pca(X[:6, :2]).scores, atol=1e-12)
    assert printed["list"][0] == "[1.5, null]"
    with pytest.raises(madpca.AlreadyExistsError):
        lab.shell("scores", "m", "t", "--output", file)
    lab.shell("scores", "m", "t", "--output", file, "--replace")
    with pytest.raises(madpca.NotFoundError):
        lab.shell("scores", "m", "nothing", "--output", file, "--replace")
    assert parquet.read_table(file).select(list(COLUMNS)).to_pylist() == TABLE.to_pylist()
    assert list(tmp_path.iterdir()) == [file]
