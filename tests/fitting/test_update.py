"""Changing a model without its old rows: update, refit, and moving it as JSON."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
from support import ERRORS, SCHEMA, every_interface, every_way

import madpca

X = oracle.correlated(60, 4) + 1.7e12


@every_way
def test_update_equals_a_fit_on_all_the_rows(lab, way):
    labels = ["old"] * 20 + ["grows"] + ["old"] * 9 + ["grows"] * 15 + ["new"] * 15
    lab.table("all_rows", X, g=("text", labels), w=("int", [2] * 60))
    lab.run("CREATE TABLE a AS SELECT * FROM all_rows WHERE id <= 21")
    lab.run("CREATE TABLE b AS SELECT x4, g, w, x3, x2, x1, 1 AS other FROM all_rows WHERE id > 21")
    assert lab.fit(way, "a", group_by=["g"], weights="w", scale=True, n_components=3).group_keys == [
        {"g": "old"}
    ]
    lab.run("DROP TABLE a")
    lab.call(way[0], "update", "m", "b", method=way[1])
    model = lab.db.model("m")
    for group in ("old", "grows", "new"):
        oracle.assert_model(
            model.group(g=group), np.repeat(X[np.array(labels) == group], 2, axis=0), scale=True
        )
        assert model.group(g=group).n_components_ == 3


def test_updates_at_once_lose_nothing(lab):
    lab.table("t", X)
    lab.run("CREATE VIEW first AS SELECT * FROM t WHERE id <= 30")
    lab.db.fit("m", "first")
    for i in range(31, 61):
        lab.run(f"CREATE VIEW row{i} AS SELECT * FROM t WHERE id = {i}")

    def update(i):
        with madpca.connect(lab.dsn, SCHEMA) as db:
            db.model("m").update(f"row{i}")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(update, range(31, 61)))
    oracle.assert_model(lab.db.model("m"), X)


@every_interface
def test_a_bad_update_leaves_the_model(lab, interface):
    lab.table("t", X)
    lab.table("arrays", X, as_array=True)
    lab.table("short", X[:, :3], as_array=True)
    lab.table("other", X, ["x1", "x2", "x3", "y"])
    for name, source, options in (("m", "t", {}), ("a", "arrays", {}), ("filled", "t", {"missing": "mean"})):
        lab.db.fit(name, source, **options)
    for name, source, message in [
        ("m", "other", 'column "x4" of .*other does not exist'),
        ("a", "short", 'model "a" has 4 features, but column "x" .* with 3'),
        ("filled", "t", "new rows would change the means"),
    ]:
        before = lab.db.model(name).to_json()
        with pytest.raises(ERRORS, match=message):
            lab.call(interface, "update", name, source)
        assert lab.db.model(name).to_json() == before


@every_interface
def test_refit_needs_no_rows(lab, interface):
    x = oracle.correlated(60, 4)
    lab.table("t", x)
    lab.db.fit("m", "t", n_components=1)
    lab.run("DROP TABLE t")
    lab.call(interface, "refit", "m", "scaled", scale=True, variance=1.0)
    oracle.assert_model(lab.db.model("scaled"), x, scale=True)
    lab.call(interface, "refit", "scaled", "raw", center=False, scale=False)
    oracle.assert_model(lab.db.model("raw"), x, center=False)
    assert [lab.db.model(name).n_components_ for name in ("m", "scaled", "raw")] == [1, 4, 4]
    for options, message in (
        ({}, '"raw" already exists'),
        ({"n_components": 5, "replace": True}, "only 4 features"),
    ):
        with pytest.raises(ERRORS, match=message):
            lab.call(interface, "refit", "m", "raw", **options)


@every_interface
def test_a_document_gives_the_same_scores_to_the_last_bit(lab, interface, tmp_path):
    lab.table("t", X, g=("numeric", [None, "1.50"] * 30))
    lab.db.fit("m", "t", group_by="g", scale=True, whiten=True, variance=0.9).apply("t", "before")
    lab.run("SET extra_float_digits = -5")
    if interface == "sql":
        lab.run(
            "CREATE TABLE saved AS SELECT madpca.export_model('m') AS document; SELECT madpca.drop_model('m')"
        )
        lab.run("SELECT madpca.import_model(document, 'copy') FROM saved")
    elif interface == "python":
        lab.db.import_model(json.loads(lab.db.model("m").to_json()), "copy")
    else:
        (tmp_path / "m.json").write_text(lab.shell("export-model", "m"))
        lab.shell("import-model", tmp_path / "m.json", "--model", "copy")
    lab.db.model("copy").apply("t", "after")
    assert (
        lab.value("SELECT count(*) FROM (TABLE before INTERSECT TABLE after) AS same WHERE pc1 IS NOT NULL")
        == 60
    )
    assert lab.db.model("copy").update("t").group(g=None).n_samples_ == 60


def test_a_damaged_document_is_refused(lab):
    lab.table("t", X)
    text = lab.db.fit("m", "t").to_json()

    def changed(change):
        document = json.loads(text)
        change(document)
        return document

    for document, message in [
        (text[:-9], "invalid input syntax for type json"),
        ("[]", "not a madpca model"),
        (changed(lambda d: d.update(version=3)), "of version 3"),
        (changed(lambda d: d.pop("groups")), "damaged"),
        (changed(lambda d: d.pop("model")), "damaged"),
        (changed(lambda d: d["model"].pop("source")), "damaged"),
        (changed(lambda d: d["model"]["columns"].reverse()), "damaged"),
        (changed(lambda d: d["groups"][0]["components"][0].pop()), "damaged"),
        (changed(lambda d: d["groups"][0]["mean"].__setitem__(0, 1)), "damaged"),
        (changed(lambda d: d["groups"][0].update(n="many")), "damaged"),
        (changed(lambda d: d["groups"][0].pop("group_key")), "damaged"),
    ]:
        with pytest.raises(madpca.Error, match=message):
            lab.db.import_model(document, replace=True)
    assert lab.db.model("m").to_json() == text
