"""Python finds the group that SQL's apply finds, with a connection and without."""

import pickle
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import oracle
import pandas
import polars
import pytest
from numpy.testing import assert_allclose

import madpca

X = oracle.correlated(12, 2)
SCORES = np.vstack([oracle.pca(part).scores for part in np.split(X, 3)])
THIRD, NEAR = Decimal("0.33333333333333333333"), Decimal("0.33333333333333333334")
ONE, TWO = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
REPEATED = datetime(2021, 11, 7, 1, 30, tzinfo=ZoneInfo("America/New_York"))


def fitted(lab, type_, keys):
    """Three groups of four rows."""
    lab.table("t", X, g=(type_, np.repeat(np.array(keys, dtype=object), 4)))
    return lab.db.fit("m", "t", group_by="g")


def rows(keys):
    return {"x1": X[:, 0], "x2": X[:, 1], "g": [key for key in keys for _ in range(4)]}


def assert_found(model, given):
    assert_allclose(model.transform(rows(given)), SCORES)
    for key, part in zip(given, np.split(X, 3), strict=True):
        assert_allclose(model.group(g=key).mean_, part.mean(axis=0))
    assert [model.group(key).group_keys[0] for key in model.group_keys] == model.group_keys


@pytest.mark.parametrize(
    ("type_", "stored", "given", "wrong"),
    [
        ("char(4)", ["a", "b", None], ["a   ", "b", pandas.NA], 1),
        ("varchar(40)", ["a", "a ", "A"], ["a", "a ", "A"], 1.5),
        ("bigint", [1, 2**60 + 1, None], [1.0, np.int64(2**60 + 1), np.nan], date.min),
        ("numeric", ["1.00", THIRD, "NaN"], [1, THIRD, np.nan], True),
        ("real", ["0.1", "0.2", "Infinity"], [np.float32(0.1), float(np.float32(0.2)), np.inf], date.min),
        ("float8", ["-0", "NaN", None], [0, Decimal("NaN"), None], b"0"),
        ("boolean", [True, False, None], [np.True_, False, None], 1),
        ("uuid", [ONE, TWO, None], [ONE.upper(), UUID(TWO), np.nan], 1),
        ("jsonb", ['{"a": 1, "b": 2}', "[1.0]", '"1"'], [{"b": 2.0, "a": 1}, [1], "1"], None),
        (
            "date",
            ["2020-01-01", "2020-01-02", "infinity"],
            [pandas.Timestamp("2020-01-01"), np.datetime64("2020-01-02"), "infinity"],
            datetime(2020, 1, 1, 12),
        ),
        (
            "timestamp",
            ["2020-01-01 10:00:00.5", "2020-01-02", None],
            [np.datetime64("2020-01-01T10:00:00.5", "ns"), "2020-01-02 00:00", pandas.NaT],
            datetime(2020, 1, 2, tzinfo=timezone.utc),
        ),
        (
            "timestamptz",
            ["2021-11-07 05:30Z", "2021-11-07 06:30Z", "2020-01-01 00:00Z"],
            [REPEATED, REPEATED.replace(fold=1), "2020-01-01T09:00:00+09:00"],
            datetime(2020, 1, 1),
        ),
        pytest.param(
            '"Ext".citext', ["Ab", "c", None], ["aB", "C", None], 1, marks=pytest.mark.needs("citext")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_common_types_need_no_server(lab, type_, stored, given, wrong):
    model = fitted(lab, type_, stored)
    travelled = pickle.loads(pickle.dumps(model))
    assert_found(travelled, given)
    for key, row, scores in zip(given, X[::4], SCORES[::4], strict=True):
        assert_allclose(model.project({"x1": row[0], "x2": row[1], "g": key}), scores)
    if wrong is not None:
        with pytest.raises(madpca.InputError, match=f"'g' is of type .* is of type {type(wrong).__name__}"):
            travelled.transform(rows([wrong] * 3))


@pytest.mark.parametrize(
    ("type_", "stored", "other", "given"),
    [
        ("text", ["1", "2", None], "integer", [1, 2, None]),
        ("text", ["1", "01", "2"], "integer", [1, 1, 2]),
        ("text", ["1", "2.5", "3"], "float8", [1.0, 2.5, 4.0]),
        ("text", ["true", "false", None], "boolean", [True, False, None]),
        ("text", [ONE, TWO, None], "uuid", [UUID(ONE), UUID(TWO), None]),
        ("text", [ONE.upper(), TWO, None], "uuid", [UUID(ONE), UUID(TWO), None]),
        ("varchar", ["2020-01-01", "2020-01-02", None], "date", [date(2020, 1, 1), date(2020, 1, 3), None]),
        ("integer", [1, 2, 3], "text", ["1", "02", "three"]),
        ("numeric", ["0.1", "0.2", "3"], "real", [np.float32(0.1), np.float32(0.2), np.float32(3)]),
        ("real", ["0.1", "0.2", "3"], "float8", [0.1, 0.2000000001, 3.0]),
        ("bigint", [2**60 + 1, 2, 3], "float8", [2.0**60, 2.0, 3.5]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*unknown group")
def test_a_key_of_another_type_fares_as_in_apply(lab, type_, stored, other, given):
    model = fitted(lab, type_, stored)
    travelled, columns = pickle.loads(pickle.dumps(model)), rows(given)
    lab.table("u", X, g=(other, [None if key is None else str(key) for key in columns["g"]]))
    try:
        model.apply("u", "out")
    except madpca.InputError:
        with pytest.raises(madpca.InputError, match="'g' is of type text"):
            travelled.transform(columns)
    else:
        for table in (columns, pandas.DataFrame(columns)):
            assert_allclose(travelled.transform(table), lab.matrix("SELECT pc1, pc2 FROM out ORDER BY id"))


def test_a_float_that_fits_two_groups_is_refused(lab):
    model = fitted(lab, "numeric", [THIRD, NEAR, 1])
    assert_allclose(model.transform(rows([THIRD, NEAR, 1.0])), SCORES)
    with pytest.raises(madpca.InputError, match="could be the group"):
        model.group(g=1 / 3)


def test_nan_and_null_are_kept_apart_where_the_frame_does(lab):
    model, columns = fitted(lab, "float8", [1, "NaN", None]), rows([1.0, np.nan, None])
    assert_allclose(model.transform(polars.DataFrame(columns)), SCORES)
    with pytest.raises(madpca.InputError, match="could be the group"):
        model.transform(pandas.DataFrame(columns))


def test_a_model_that_did_not_record_its_key_types(lab):
    fitted(lab, "integer", [1, 2, None])
    lab.run("UPDATE madpca._models SET key_types = NULL")
    assert_found(pickle.loads(pickle.dumps(lab.db.model("m"))), [1.0, Decimal("2.0"), np.nan])


def test_the_server_compares_other_types(lab):
    model = fitted(lab, "interval", ["24 hours", "90 minutes", "1 mon"])
    given = [timedelta(days=1), "1.5 hours", pandas.Timedelta(days=30)]
    assert_found(model, given)
    with pytest.warns(UserWarning, match="4 rows got NaN"):
        assert np.isnan(model.transform(rows(["2 days", *given[1:]]))[:, 0]).sum() == 4
    travelled = pickle.loads(pickle.dumps(model))
    assert_found(travelled, ["24:00:00", "01:30:00", "1 mon"])
    with pytest.raises(madpca.Error, match=r"only the server can tell .* 'g', of type pg_catalog.interval"):
        travelled.transform(rows(given))
