"""Rows in memory: names are matched, gaps stay gaps, and what is ambiguous is refused."""

import collections
import dataclasses
import datetime
import sqlite3
import types
from decimal import Decimal

import numpy as np
import oracle
import pandas
import pgvector
import polars
import psycopg
import pyarrow
import pytest
import scipy.sparse
import sqlalchemy as sa
from numpy.testing import assert_allclose

import madpca

X = np.round(oracle.correlated(12, 3) * 8) / 8  # exact in half precision
SCORES = oracle.pca(X).scores


def shuffled(x, names=("x1", "x2", "x3")):
    """Columns in another order than the model's, among others."""
    return {names[2]: list(x[:, 2]), "note": ["a"] * len(x), names[0]: list(x[:, 0]), names[1]: list(x[:, 1])}


def tables(columns):
    """The same columns in every form that has names."""
    rows = list(zip(*columns.values(), strict=True))
    dicts = [dict(zip(columns, row, strict=True)) for row in rows]
    frame, arrow = pandas.DataFrame(columns), pyarrow.table(columns)
    made = [collections.namedtuple("Row", columns), dataclasses.make_dataclass("Row", columns, slots=True)]
    return [
        *(columns, dicts, [dict(reversed(row.items())) if i % 2 else row for i, row in enumerate(dicts)]),
        *([kind(**row) for row in dicts] for kind in [*made, types.SimpleNamespace]),
        *(frame, frame.convert_dtypes(), frame.convert_dtypes(dtype_backend="pyarrow"), dict(frame)),
        *(frame.itertuples(), frame.to_records(), [row for _, row in frame.iterrows()], pandas.Series(dicts)),
        *(pandas.concat([frame, frame["note"]], axis=1), frame.set_index(list(columns)[-2:])),
        *(polars.DataFrame(columns), polars.LazyFrame(columns), polars.DataFrame(columns).to_struct()),
        *(arrow, arrow.to_batches()[0], arrow.to_reader(), arrow.to_batches()[0].to_struct_array()),
    ]


def refused(call, x, message):
    with pytest.raises(madpca.Error, match=message):
        call(x)


@pytest.fixture
def model(lab):
    lab.table("t", X)
    return lab.db.fit("m", "t")


@pytest.mark.parametrize("n", [1, 3])
def test_names_are_matched(model, n):
    for table in tables(shuffled(X[:n])):
        assert_allclose(model.transform(table), SCORES[:n], strict=True, err_msg=repr(table))
    for table in tables(shuffled(SCORES[:n], ["pc1", "pc2", "pc3"])):
        assert_allclose(model.inverse_transform(table), X[:n], atol=1e-12, err_msg=repr(table))


def test_one_row_in_any_form(model):
    frame = pandas.DataFrame(shuffled(X[:1]))
    rows = [frame.iloc[0], next(frame.itertuples()), frame.to_records()[0], [Decimal(v) for v in X[0]]]
    for row in rows:
        assert_allclose(model.transform(row), SCORES[0], strict=True)
    for row in [*rows, *tables(shuffled(X[:1])), scipy.sparse.csr_matrix(X[:1])]:
        assert_allclose(model.project(row), SCORES[0])
    assert {row["feature"]: row["value"] for row in model.explain_outlier(frame)} == {
        f"x{j + 1}": X[0, j] for j in range(3)
    }
    refused(model.explain_outlier, shuffled(X), "one row, not 12")


def test_rows_of_a_query(lab, model):
    query = "SELECT x3, id, x2, id, x1 FROM t ORDER BY t.id"
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(lab.dsn))
    with engine.connect() as connection:
        for form in (lambda r: r, lambda r: r.all(), lambda r: r.mappings(), lambda r: r.mappings().all()):
            assert_allclose(model.transform(form(connection.execute(sa.text(query)))), SCORES)
        assert_allclose(model.project(connection.execute(sa.text(query)).first()), SCORES[0])
        assert model.transform(connection.execute(sa.text(query + " LIMIT 0"))).shape == (0, 3)
        refused(model.transform, connection.execute(sa.text("SELECT *, 0 AS x1 FROM t")), "'x1' twice")
    engine.dispose()
    assert_allclose(model.transform(lab.run(query)), SCORES)
    other = sqlite3.connect(":memory:")
    other.row_factory = sqlite3.Row
    assert_allclose(model.transform(other.execute("SELECT ? x2, ? x3, ? x1", X[0, [1, 2, 0]])), SCORES[:1])
    other.close()


def test_what_has_no_names_goes_by_position(model, monkeypatch):
    monkeypatch.setattr("madpca.memory.model._VALUES_IN_A_BLOCK", 7)
    sparse = [scipy.sparse.coo_matrix(X), scipy.sparse.dok_array(X)]
    for table in (*sparse, pandas.DataFrame(X), X.astype(object), map(tuple, X), list(X)):
        assert_allclose(model.transform(table), SCORES)


def test_integer_labels_are_names_where_the_model_has_them(lab):
    lab.table("t", X, ["2", "0", "1"])
    model = lab.db.fit("m", "t")
    assert_allclose(model.transform(pandas.Series(X[0, [1, 2, 0]])), SCORES[0])
    assert_allclose(model.transform(pandas.DataFrame(X[:, [1, 2, 0]])), SCORES)


def test_vectors(lab):
    lab.table("t", X, as_array=True)
    model = lab.db.fit("m", "t")
    with_gap = [SCORES[0], [np.nan] * 3, SCORES[2]]
    for kind in (pgvector.Vector, pgvector.HalfVector, pgvector.SparseVector, list, np.array):
        cells = [kind(X[0].tolist()), None, kind(X[2].tolist())]
        assert_allclose(model.project(cells[0]), SCORES[0])
        assert_allclose(model.transform({"x": cells[0]}), SCORES[0], strict=True)
        frame = pandas.DataFrame({"x": cells}, index=[7, 3, 5])
        for table in (
            cells,
            {"x": cells},
            frame,
            frame["x"],
            frame["x"].rename(None),
            frame.to_dict("records"),
        ):
            assert_allclose(model.transform(table), with_gap)
    cells = [X[0].tolist(), None, X[2].tolist()]
    for table in (polars.Series(cells), pyarrow.array(cells), pyarrow.table({"x": cells})):
        assert_allclose(model.transform(table), with_gap)
    assert_allclose(model.transform(shuffled(X, model.feature_names_in_)), SCORES)
    assert_allclose(model.inverse_transform(polars.DataFrame({"scores": SCORES})), X, atol=1e-12)
    assert np.isnan(model.transform([{"x": None}])).tolist() == [[True] * 3]
    refused(model.transform, pandas.DataFrame({"x": X[0]}), "one vector for each row")
    refused(model.transform, {"y": X[0]}, "no value for 'x'$")


def test_gaps(model):
    masked = np.ma.array(X[:2], mask=[[0, 0, 0], [0, 1, 0]])
    records = np.ma.array(np.rec.fromarrays(X[:2].T, names="x1,x2,x3"), mask=[(0, 0, 0), (0, 1, 0)])
    columns = shuffled(X[:2]) | {"x2": [X[0, 1], None]}
    marks = (None, np.nan, pandas.NA, np.ma.masked, Decimal("NaN"), pyarrow.scalar(None))
    for table in [
        *(masked, list(masked), records, list(records), *tables(columns)),
        *([list(X[0]), [1, mark, 1]] for mark in marks),
        pyarrow.table(columns | {"x2": pyarrow.array(columns["x2"]).dictionary_encode()}),
    ]:
        assert_allclose(model.transform(table), [SCORES[0], [np.nan] * 3], err_msg=repr(table))
    assert model.project(masked[1]) is None
    assert np.isnan(model.inverse_transform(masked)).all(axis=1).tolist() == [False, True]


def test_what_is_ambiguous_is_refused(model):
    row, frame = {"x1": 1, "x2": 2, "x3": 3}, pandas.DataFrame(shuffled(X[:3]))
    for x, message in [
        (pandas.Series([1, 2, 3], index=[2, 0, 1]), "integer labels"),
        ([pandas.Series([1, 2, 3], index=[4, 5, 6])], "integer labels"),
        (frame["x1"], "no column 'x2', 'x3'"),
        (pandas.concat([frame, frame["x1"]], axis=1), "'x1' twice"),
        (pyarrow.table([[1]] * 4, names=["x1", "x2", "x3", "x1"]), "twice.*'x1'"),
        (dict(frame) | {"x1": frame["x1"][::-1]}, "different indexes"),
        (row | {"x1": [1, 2]}, "different lengths"),
        ([row, {"x1": 1, "x3": 1}], "index 1 has no value for 'x2'"),
        ([row, [1, 2, 3]], "index 1 has no value"),
        ([frame, frame], "not a list of tables"),
        (pyarrow.table(shuffled(X)).to_batches(), "not a list of tables"),
        ([[1, 2, 3], [1, 2]], "different sizes"),
        ({1.0, 2.0, 3.0}, "of type set"),
        (["1", "2", "3"], "is text"),
        (row | {"x2": datetime.date(2020, 1, 1)}, "'x2' is a date"),
        (frame.assign(x2=pandas.Timestamp("2020-01-01")), "'x2' of the data frame is a date"),
        (np.array([1, 2, 3], "timedelta64[s]"), "is a date or a time"),
        (np.array([1, 2, 3j]), "is complex"),
        (row | {"x3": 10**400}, "too large"),
    ]:
        refused(model.transform, x, message)
        refused(model.project, x, message)


def test_a_filled_gap_is_exactly_the_centre(lab):
    lab.table("t", 1e9 + oracle.correlated(30, 3) / 1e3)
    model = lab.db.fit("m", "t", missing="mean", scale=True)
    assert model.transform([None] * 3).tolist() == [0, 0, 0]
    assert model.to_sklearn().transform(pandas.DataFrame(np.nan, [0], ["x1", "x2", "x3"])).tolist() == [
        [0] * 3
    ]


def test_each_row_is_scored_by_its_own_group(lab):
    labels, days = ["a", None] * 6, [datetime.date(2020, 1, 1)] * 12
    lab.table("t", X, g=("text", labels), day=("date", days))
    model, expected = lab.db.fit("m", "t", group_by=["g", "day"]), np.empty_like(X)
    expected[::2], expected[1::2] = oracle.pca(X[::2]).scores, oracle.pca(X[1::2]).scores
    keys = {"g": labels, "day": days}
    for table in tables(shuffled(X) | keys):
        assert_allclose(model.transform(table), expected, err_msg=repr(table))
    assert_allclose(model.inverse_transform(shuffled(expected, ["pc1", "pc2", "pc3"]) | keys), X, atol=1e-12)
    frame, chosen = pandas.DataFrame(shuffled(X) | keys), model.group(g="a", day=days[0])
    assert_allclose(model.project(frame[1:2]), expected[1])
    as_a = (X - X[::2].mean(axis=0)) @ oracle.pca(X[::2]).components.T
    assert_allclose(chosen.transform(frame), as_a)
    assert_allclose(chosen.project(frame[1:2]), as_a[1])
    assert_allclose(model.project(frame[1:2], chosen.group_keys[0]), as_a[1])
    refused(model.transform, frame.drop(columns="day"), "no value for the group column 'day'")
    with pytest.warns(UserWarning, match='6 rows got NaN, for an unknown group such as {"g": "b"'):
        scores = model.transform(frame.assign(g=["a", "b"] * 6))
    assert_allclose(scores[::2], expected[::2])
    assert np.isnan(scores[1::2]).all()
    assert model.project(frame[:1].assign(g="b")) is None
    refused(model.transform, X, "2 groups")


def test_a_misspelt_name_gets_a_suggestion(lab):
    lab.table("t", X, ["height", "weight", "age"], site=("text", ["north", "south"] * 6))
    model, row = lab.db.fit("m", "t", group_by="site"), {"height": [1], "Weight": [2], "age": [3]}
    for table in (row, pandas.DataFrame(row), polars.LazyFrame(row), pandas.DataFrame(row).itertuples()):
        refused(model.transform, table, "'weight'\nHINT: Did you mean 'Weight'")
    refused(model.group, {"stie": "north"}, "Did you mean 'site'")
    refused(model.group, {"site": "nort"}, "Did you mean 'north'")
    refused(lambda x: lab.db.fit(None, "t", **x), {"n_component": 1}, "Did you mean 'n_components'")


def test_groups_with_different_numbers_of_components(lab):
    x = np.vstack([X, np.outer([1, 2, 4], [1, 2, 3])])
    keys = {"g": [1] * 12 + [2] * 3}
    lab.table("t", x, g=("integer", keys["g"]))
    model = lab.db.fit("m", "t", group_by="g", variance=1.0)
    scores = model.transform(shuffled(x) | keys)
    assert np.isnan(scores).sum(axis=1).tolist() == [0] * 12 + [2] * 3
    assert_allclose(model.inverse_transform({"scores": scores} | keys), x, atol=1e-12)
