"""Large models fit in a document, and what the released version stored or exported gets its true accuracy."""

import base64
import gzip
import json

import numpy as np
import oracle
import psycopg
import pytest
import released
from numpy.testing import assert_array_equal
from support import ERRORS

import madpca

RELEASED = released.DUMP
STORED = """
    SELECT to_jsonb(m) - '{model, digest}'::text[], md5(array_send(products)), md5(array_send(components)), eigenvalues
    FROM madpca._models m JOIN madpca._fits USING (model) WHERE model = $1 ORDER BY group_number"""


def test_a_large_document_packs_its_numbers(lab, tmp_path):
    lab.table("t", np.random.default_rng(0).normal(size=(4, 1420)), as_array=True)
    lab.run("ALTER TABLE t ALTER x TYPE real[]")
    model = lab.db.fit("m", "t", n_components=2, solver="covariance", method="client")
    (tmp_path / "m.json").write_text(lab.shell("export-model", "m"))
    lab.shell("import-model", tmp_path / "m.json", "--model", "copy")
    assert lab.rows(STORED, "copy") == lab.rows(STORED, "m")

    # At 11 bytes a number, every component of 3,072 features stays within the 256 MB of a jsonb.
    assert (tmp_path / "m.json").stat().st_size < 11 * 1420 * 1421 / 2 + 300_000
    document = json.loads((tmp_path / "m.json").read_text())
    packed = document["groups"][0]["components"]
    assert_array_equal([np.frombuffer(base64.b64decode(c), ">f8") for c in packed], model.components_)
    document["groups"][0]["products"] = document["groups"][0]["products"][:32]
    with pytest.raises(ERRORS, match="damaged"):
        lab.db.import_model(document, "damaged")


def test_packing_keeps_every_bit(lab):
    numbers = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 3000).view(float)
    numbers = np.append(numbers[~np.isnan(numbers)], [0, -0.0, 5e-324, -2e-308, 1.79e308, np.inf, -np.inf])
    found = lab.value("SELECT madpca._unpacked(madpca._packed($1))", [*numbers.tolist(), np.nan])
    assert np.array(found[:-1]).tobytes() == numbers.tobytes()
    assert np.isnan(found[-1])


def test_a_document_keeps_and_guards_the_types(lab):
    lab.table("t", oracle.correlated(20, 2), r=("real", range(20)), g=("char(3)", "ab" * 10))
    document = json.loads(lab.db.fit("m", "t", group_by="g", single_precision=False).to_json())
    lab.db.import_model(document, "copy")
    assert lab.rows(STORED, "copy") == lab.rows(STORED, "m")
    document["model"]["column_types"][2] = "integer"
    with pytest.raises(ERRORS, match="damaged"):
        lab.db.import_model(document, "damaged")


@pytest.mark.needs("createdb", "vector")
def test_released_models_get_their_accuracy(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        connection.execute(gzip.decompress(RELEASED.read_bytes()))
        connection.execute("""
            RESET ALL; UPDATE madpca._madpca_installation SET checksum = 'of an older build';
            CREATE EXTENSION vector; CREATE EXTENSION cube; CREATE DOMAIN embedding AS vector(6);
            CREATE TABLE "T" AS SELECT x, x::embedding AS v, i AS a, (0.3 + i % 2 * 3e-8)::real AS b
            FROM generate_series(1, 30) i, LATERAL (SELECT ARRAY(SELECT sin(i) * j FROM generate_series(1, 6) j)) q(x);
            CREATE TABLE gone AS SELECT v FROM "T";
            SELECT madpca.fit('vectors', '"T"', '{v}', method => 'blocks');
            SELECT madpca.fit('orphan', 'gone', method => 'blocks');
            SELECT madpca.fit('doubles', '"T"', '{x}', method => 'blocks'), madpca.fit('bits', '"T"', '{a, b}');
            DROP TABLE gone;
            CREATE TABLE saved AS SELECT model, madpca.export_model(model) AS document FROM madpca._models""")
        db = madpca.connect(connection, on_notice=lambda _: None)
        db.install(extensions=False)
        connection.execute("SELECT madpca.import_model(document, model || ' copy') FROM saved")

        tolerances = {row["model"]: row["tolerance"] for row in db.models()}
        single = {"vectors", "orphan", "vectors copy", "orphan copy", "doubles copy"}
        assert tolerances == {name: 1e-5 if name in single else 1e-11 for name in tolerances}
        for name in ("vectors", "vectors copy"):
            assert db.model(name).refit(None, whiten=True).n_components_ == 1
            assert np.count_nonzero(db.model(name).update('"T"').explained_variance_) == 1
        assert db.model("bits").refit(None, scale=True).eigenvalues_.tolist() == [1, 0]
        assert_array_equal(db.model("plain copy").components_, db.model("plain").components_)
