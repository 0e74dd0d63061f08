"""Checks on all the SQL at once."""

from pathlib import Path

import pytest
from support import SCHEMA, quoted

SQL = Path(__file__).parent.parent / "sql"
OURS = f"pronamespace = '{quoted(SCHEMA)}'::regnamespace"


def test_every_file_is_installed():
    for folder in [SQL, *(path for path in SQL.iterdir() if path.is_dir() and path.name != "install")]:
        present = {path.name for path in folder.iterdir()} - {"order.txt", "install"}
        assert set((folder / "order.txt").read_text().split()) == present


@pytest.mark.needs("plpgsql_check")
def test_plpgsql_check_finds_nothing(lab):
    # It takes a quoted literal for text, and cannot see into dynamic SQL.
    check = f"""
        SELECT p.proname, c.lineno, c.message, c.detail FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang,
            "Ext".plpgsql_check_function_tb(p.oid, fatal_errors => false, extra_warnings => false) AS c
        WHERE {OURS} AND l.lanname = 'plpgsql' AND p.prorettype <> 'trigger'::regtype
            AND c.message NOT LIKE 'cannot determinate a result of dynamic SQL%'
            AND NOT (c.message LIKE 'target type is different%' AND c.detail LIKE 'cast "text" value%')"""
    with lab.connection.transaction(force_rollback=True):
        lab.run(
            "CREATE FUNCTION madpca._planted() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN nothing; END'"
        )
        assert {name for name, *_ in lab.rows(check)} == {"_planted"}, "\n".join(map(str, lab.rows(check)))


def test_public_objects_are_described(lab):
    undescribed = lab.rows(f"""
        SELECT oid::regprocedure FROM pg_proc
        WHERE {OURS} AND proname !~ '^_' AND obj_description(oid, 'pg_proc') IS NULL""")
    assert undescribed == []


def test_everything_runs_as_the_caller(lab):
    assert lab.rows(f"SELECT proname FROM pg_proc WHERE {OURS} AND prosecdef") == []


def test_public_routines_declare_no_private_type(lab):
    """A routine is compiled before it waits for an upgrade, which makes these types anew. Use `record`."""
    declaring = lab.rows(f"""
        SELECT proname, relname FROM pg_proc JOIN pg_class ON relnamespace = pronamespace AND relkind = 'c'
        WHERE {OURS} AND proname !~ '^_' AND prosrc ~ format('(?n)^ +\\w+ (CONSTANT )?"{SCHEMA}"[.]%s\\M', relname)""")
    assert declaring == []
