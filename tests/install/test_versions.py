"""Clients and schemas of different builds."""

import dataclasses
from contextlib import contextmanager

import psycopg
import pytest
import released

import madpca
from madpca.db import packaged_sql

pytestmark = pytest.mark.needs("createdb")


@pytest.fixture
def connection(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        yield connection


@contextmanager
def build(**changes):
    """Makes this client another build."""
    changed = dataclasses.replace(packaged_sql.build(), checksum="another", **changes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packaged_sql, "build", lambda: changed)
        yield


def test_this_client_reads_and_applies_the_first_releases_schema(connection):
    released.restore(connection)
    db = madpca.connect(connection)
    assert db.version() == "0.1.0"
    assert len(db.models()) > 4
    model = db.model("plain")
    assert model.apply("rows", "again", keep=["id"], diagnostics=True) == 24
    assert connection.execute("TABLE again EXCEPT TABLE plain_scores").fetchall() == []
    *row, first, second = connection.execute(
        "SELECT a, b, c, pc1, pc2 FROM rows JOIN plain_scores USING (id) WHERE id = 1"
    ).fetchone()
    assert model.transform([row])[0] == pytest.approx([first, second])
    # The second needs a function that this schema lacks.
    for call in (lambda: db.fit("new", "rows"), lambda: db.revoke_access("public")):
        with pytest.raises(
            madpca.InstallationError, match=r'(?s)an older build.*0\.1\.0.*Run "madpca install"'
        ):
            call()
    with pytest.raises(madpca.NotFoundError, match='model "none" does not exist'):
        db.model("none")


@pytest.mark.parametrize(
    "newer",
    [{"revision": packaged_sql.build().revision + 1}, {"version": "0.100.0"}],
    ids=["revision", "version"],
)
def test_an_older_client_reads_and_never_downgrades(connection, newer):
    connection.execute("CREATE TABLE points AS VALUES (1, 2), (2, 4), (3, 6)")
    db = madpca.connect(connection)
    db.install(extensions=False)
    with build(**newer):
        db.install(extensions=False)
        db.fit("m", "points")
    assert db.model("m").apply("points", "scores") == 3
    with pytest.raises(madpca.InstallationError, match=r"(?s)a newer build.*Upgrade the Python package"):
        db.fit("n", "points")
    with pytest.raises(madpca.Error, match=r"(?s)a newer version.*Upgrade madpca"):
        db.install()


def test_reading_is_refused_when_its_calls_have_changed_their_meaning(connection):
    db = madpca.connect(connection)
    with build(version="9.0.0", reading_interface=packaged_sql.READING_INTERFACE + 1):
        db.install(extensions=False)
    with pytest.raises(madpca.InstallationError, match=r"a newer build of madpca \(9\.0\.0"):
        db.models()


def test_changed_sql_counts_as_the_next_revision(monkeypatch):
    recorded = ["first", packaged_sql.checksum()]
    monkeypatch.setattr(packaged_sql, "_revisions", lambda: recorded)
    assert packaged_sql.build().revision == 2
    monkeypatch.setattr(packaged_sql, "checksum", lambda: "changed")
    assert packaged_sql.build().revision == 3
