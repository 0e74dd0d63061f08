"""The tables that real MADlib wrote, up to each component's sign."""

import json
import subprocess
from pathlib import Path

import numpy as np
import oracle
import psycopg
import pytest

import madpca
from madpca.server.binaries import find_binaries

CASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((Path(__file__).parent / "cases").glob("*.json"))
}
TIMES = {"exec_time", "exec_time (ms)"}
PC_COLUMNS = ["row_id", "principal_components", "std_dev", "proportion"]


def run(lab, case):
    for statement in [*case["setup"], *case["calls"]]:
        lab.run(statement.replace("{schema}", "madpca"))


def layout(lab, table):
    query = """SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
               WHERE attrelid = $1::regclass AND attnum > 0 ORDER BY attnum"""
    return [list(row) for row in lab.rows(query, table)]


def by_label(table, rows):
    """Each row as a dict, under the values of its columns that are not measurements."""
    names = [name for name, _ in table["columns"]]
    labels = [name for name, type_ in table["columns"] if not type_.startswith(("double", "numeric"))]
    dicts = [dict(zip(names, row, strict=True)) for row in rows]
    return {tuple(str(row[name]) for name in labels): row for row in dicts}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case["madlib_is_wrong"]])
def test_case(lab, name):
    tables = CASES[name]["tables"]
    run(lab, CASES[name])
    written = lab.rows("SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = $1", lab.schema)
    assert {table for (table,) in written} - {"obs", "cells", "fresh", "raw"} == set(tables)
    assert lab.value("SELECT count(*) FROM madpca.models") == 0

    signs = {}  # by group and component; the model's table comes before its scores
    for table_name, table in tables.items():
        assert layout(lab, table_name) == table["columns"]
        rows = lab.rows(f"SELECT * FROM {table_name}")
        found, expected = by_label(table, rows), by_label(table, table["rows"])
        assert len(rows) == len(expected)
        assert found.keys() == expected.keys()
        for label, row in expected.items():
            for column in row.keys() - TIMES:
                value = found[label][column]
                if column == "principal_components":
                    signs[label] = np.sign(np.dot(value, row[column]))
                    value = signs[label] * np.array(value)
                elif column == "row_vec" and "scores" in table_name.lower():
                    value = [signs[(str(c + 1), *label[1:])] * score for c, score in enumerate(value)]
                wanted = row[column]
                if np.asarray(wanted).dtype == float:
                    wanted = pytest.approx(wanted, rel=1e-9, abs=1e-10)
                assert value == wanted, (table_name, label, column)
            assert all(found[label][column] > 0 for column in row.keys() & TIMES)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["madlib_is_wrong"]])
def test_case_where_madlib_is_wrong(lab, name):
    tables = CASES[name]["tables"]
    run(lab, CASES[name])
    assert {table: layout(lab, table) for table in tables} == {t: tables[t]["columns"] for t in tables}
    assert lab.value("SELECT count(*) FROM pc") == len(tables["pc"]["rows"])
    for row in lab.dicts("SELECT * FROM pc"):
        where = " AND ".join(["true", *(f"{c} = {v}" for c, v in row.items() if c not in PC_COLUMNS)])
        x = lab.matrix(f"SELECT vec FROM obs WHERE {where}")
        expected, c = oracle.pca(x), row["row_id"] - 1
        assert row["principal_components"] == pytest.approx(expected.components[c], abs=1e-10)
        assert row["std_dev"] ** 2 == pytest.approx(expected.eigenvalues[c], rel=1e-10)
        assert row["proportion"] == pytest.approx(expected.eigenvalues[c] / expected.eigenvalues.sum())
        assert lab.value(f"SELECT column_mean FROM pc_mean WHERE {where}") == pytest.approx(x.mean(axis=0))


@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if "scores" in case["tables"] and "pc" in case["tables"]]
)
def test_projecting_with_the_tables_that_madlib_trained(lab, name):
    case = CASES[name]
    for table_name in ("pc", "pc_mean"):
        table = case["tables"][table_name]
        lab.run(f"CREATE TABLE {table_name} ({', '.join(' '.join(c) for c in table['columns'])})")
        with lab.connection.cursor().copy(f"COPY {table_name} FROM STDIN") as copy:
            for row in reversed(table["rows"]):
                copy.write_row(row)
    run(lab, {"setup": case["setup"], "calls": case["calls"][1:]})
    for table_name in case["tables"].keys() & {"scores", "resid"}:
        table = case["tables"][table_name]
        found = by_label(table, lab.rows(f"SELECT * FROM {table_name}"))
        for label, row in by_label(table, table["rows"]).items():
            assert found[label]["row_vec"] == pytest.approx(row["row_vec"], abs=1e-10)


@pytest.mark.needs("createdb", "binaries")
def test_a_script_runs_from_psql_with_no_extension(empty_dsn):
    with madpca.connect(empty_dsn, "madlib") as db:
        db.install(extensions=False)
    case = CASES["16_sparse_grouped_train_project"]
    script = [
        *case["setup"],
        *(call.format(schema="madlib") for call in case["calls"]),
        "SET search_path = public, madlib",
        "SELECT pca_train('cells', 'dense', 'r', 1.0, 'batch')",
        "SELECT pca_project('cells', 'dense', 'dense_scores', 'r')",
        "SELECT covariance('cells', 'cov'), correlation('cells', 'cor')",
        "SELECT (SELECT count(*) FROM scores), count(row_vec) FROM dense_scores",
    ]
    command = [find_binaries().bin_dir / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", empty_dsn]
    done = subprocess.run(command, input=";\n".join(script), capture_output=True, text=True, check=True)
    assert done.stdout.split()[-1] == "14|22"


@pytest.mark.needs("createdb")
def test_a_schema_that_holds_madlib_is_left_alone(empty_dsn):
    contents = """SELECT (SELECT array_agg(proname::text) FROM pg_proc WHERE pronamespace = n.oid),
        (SELECT count(*) FROM pg_class WHERE relnamespace = n.oid), (SELECT count(*) FROM pg_extension)
        FROM pg_namespace n WHERE nspname = 'madlib'"""
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        connection.execute("CREATE SCHEMA madlib")
        connection.execute("CREATE FUNCTION madlib.pca_train(varchar) RETURNS text RETURN 'theirs'")
        before = connection.execute(contents).fetchall()
        with pytest.raises(madpca.Error, match="holds Apache MADlib"):
            madpca.connect(connection, "madlib").install()
        assert connection.execute(contents).fetchall() == before
