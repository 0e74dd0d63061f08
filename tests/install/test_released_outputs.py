"""The tables and views that version 0.1.0 made, after the upgrade."""

import psycopg
import pytest
import released

import madpca

pytestmark = pytest.mark.needs("createdb")


@pytest.fixture
def connection(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        released.restore(connection)
        yield connection


def upgrade(connection):
    db = madpca.connect(connection, on_notice=lambda _: None)
    db.install(extensions=False)
    return db


def test_its_outputs_can_be_replaced_and_no_other_table(connection):
    connection.execute("""
        SELECT madpca.inverse('arrays', 'arrays_scores', 'back', keep => '{id}');
        CREATE INDEX mine ON plain_scores (id); CREATE TABLE notes (student text, scores float8[])""")
    db = upgrade(connection)
    plain, arrays = db.model("plain"), db.model("arrays")
    connection.execute("ALTER TABLE rows RENAME TO training; ALTER TABLE back RENAME TO moved")
    connection.execute("CREATE TABLE back AS TABLE moved")
    assert plain.apply("training", "plain_scores", keep="id", diagnostics=True, replace=True) == 24
    assert connection.execute("SELECT to_regclass('mine')::text").fetchone() == ("mine",)
    assert arrays.inverse("arrays_scores", "moved", keep="id", replace=True) == 24
    for output in ("training", "notes", "back"):
        with pytest.raises(madpca.Error, match="not a table or view that apply or inverse made"):
            arrays.inverse("arrays_scores", output, replace=True)


def test_a_source_that_was_renamed_before_the_upgrade_is_no_output(connection):
    connection.execute("ALTER TABLE rows RENAME TO training")
    with pytest.raises(madpca.Error, match="not a table or view that apply or inverse made"):
        upgrade(connection).model("plain").inverse("plain_scores", "training", replace=True)


def test_its_views_lose_their_numbers_and_keep_all_else(connection):
    connection.execute("""
        ALTER VIEW plain_view RENAME pc1 TO first; ALTER VIEW plain_view SET (security_barrier);
        GRANT SELECT ON plain_view TO PUBLIC; CREATE VIEW above AS SELECT id, first FROM plain_view""")
    state = """
        SELECT pg_get_viewdef(oid) ~ '[0-9]{9}[.][0-9]', relacl::text, reloptions FROM pg_class
        WHERE relname = 'plain_view'"""
    scores = "SELECT first FROM above WHERE first IS NOT NULL ORDER BY id"
    (had_numbers, *settings), before = (
        connection.execute(state).fetchone(),
        connection.execute(scores).fetchall(),
    )
    upgrade(connection)
    assert had_numbers
    assert connection.execute(state).fetchone() == (False, *settings)
    assert [s for (s,) in connection.execute(scores)] == pytest.approx([s for (s,) in before], rel=1e-12)


def test_its_models_learn_their_key_types(connection):
    upgrade(connection)
    query = """SELECT madpca.project('grouped', '{1e12, 1, 1}'::float8[], %s::jsonb)"""
    by_number, by_text = (
        connection.execute(query, [key]).fetchone()[0] for key in ('{"g": 1}', '{"g": "1"}')
    )
    assert by_number is not None
    assert by_text == by_number
