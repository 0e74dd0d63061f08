"""Any role may call the PL/Python functions, so damaged bytes must give a quick error and do no harm."""

import random
import re
import struct

import numpy as np
import psycopg
import pytest

pytestmark = pytest.mark.needs("plpython")

DENSE, SPARSE = (f"to_json(ROW(2, false, {sparse}, false)::madpca._row_layout)" for sparse in (False, True))
RECIPE = "to_json(ROW(2, 2, true, '{2, 3}', '{0, 0}', '{1, 1}', '{2, 2}', false)::madpca._recipe)"
SETTINGS = """'{"vectors": 2, "tolerance": 1e-6, "extra_passes": 3, "seed": 0, "spare_bytes": 0}'"""


def literal(data):
    return f"'\\x{data.hex()}'::bytea"


def sparse_row(columns, values, count=None):
    head = struct.pack(">3i", 2, len(columns) if count is None else count, 0)
    return head + struct.pack(f">{len(columns)}i{len(values)}fd", *columns, *values, 1)


def calls(lab):
    """Each call, with bytes that it accepts as $1."""
    block = lab.value("SELECT madpca._array_bytes('{{1, 2}, {3, NULL}, {4, 4}}'::float8[])")
    sent = lab.value("SELECT array_send('{2, 3, 0, 0}'::float8[]) || array_send('{{1, 2}, {4, 4}}'::real[])")
    state = lab.value("SELECT madpca._numpy_fold(NULL, $1, false)", block)
    lab.run("SELECT madpca._numpy_running($1, false)", block)
    folded = lab.value("SELECT madpca._numpy_running(NULL, NULL)")
    cells = np.array([1.0, 2, 3, 5, 4, 4]).tobytes()
    sparse = sparse_row([0], [1]) + sparse_row([], []) + sparse_row([0, 1], [4, 4])
    summary = lab.value(f"SELECT madpca._numpy_summarize(NULL, $1, {DENSE})", cells)
    yield "_numpy_fold(NULL, $1, false)", block
    yield "_numpy_fold(NULL, $1, false)", sent
    yield f"_numpy_fold($1, {literal(block)}, false)", state
    yield "_numpy_unpack($1)", state
    yield "_numpy_solve($1)", lab.value("SELECT array_send('{2, 2, 0, 2, 1, 2}'::float8[])")
    yield "_numpy_running($1, true), madpca._numpy_running(NULL, NULL)", block
    yield f"_numpy_merge_two($1, {literal(folded)})", folded
    yield "_numpy_diagonal($1)", folded
    yield "_numpy_literal($1)", folded
    yield f"_numpy_solve_folded($1, {RECIPE})", folded
    yield "_numpy_cells($1)", block
    yield f"_numpy_summarize($1, {literal(cells)}, {DENSE})", summary
    yield "_numpy_summary($1)", summary
    # Gives the block and then NULL, in turn.
    lab.run("CREATE SEQUENCE turns")
    reader = "SELECT CASE WHEN nextval(''turns'') %% 2 = 1 THEN %L::bytea END AS block"
    for layout, rows in ((DENSE, cells), (SPARSE, sparse)):
        yield f"_numpy_summarize(NULL, $1, {layout})", rows
        yield f"_numpy_solve_rows($1, {layout}, {RECIPE})", rows
        query = f"format('{reader}', $1::bytea, setval('turns', 2))"
        yield f"_numpy_randomized({query}, {layout}, {RECIPE}, {SETTINGS})", rows


def test_the_numpy_functions_survive_any_bytes(lab):
    chance = random.Random(0)
    lab.run("SET statement_timeout = '10s'")
    errors, called = set(), set()
    for call, good in calls(lab):
        lab.run(f"SELECT madpca.{call}", good)
        called.add(call.partition("(")[0])
        for _ in range(100):
            damaged = bytearray(good[: chance.choice([len(good), chance.randrange(len(good))])])
            for _ in range(chance.randrange(4) * bool(damaged)):
                damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 65, 127, 128, 192, 255])
            try:
                lab.run(f"SELECT madpca.{call}", bytes(damaged))
            except psycopg.errors.ExternalRoutineException as error:
                errors.add(re.match(r"[\w.]+", str(error))[0])
    assert "ValueError" in errors
    assert "MemoryError" not in "".join(errors)
    in_python = """SELECT proname FROM pg_proc p JOIN pg_language l ON l.oid = prolang
        WHERE lanname = 'plpython3u' AND pronamespace = madpca._schema()"""
    assert called == {name for (name,) in lab.rows(in_python)}


def test_sizes_in_the_bytes_are_checked_before_they_are_used(lab):
    summarize = f"SELECT madpca._numpy_summarize(NULL, $1, {SPARSE})"
    for query, data, message in [
        (summarize, sparse_row([0], [1], count=-2), "cut short"),
        (summarize, sparse_row([10**6], [1]), "beyond its 2 dimensions"),
        (
            "SELECT madpca._numpy_solve($1)",
            lab.value("SELECT array_send('{1e3, 2, 0, 2}'::float8[])"),
            "cut short",
        ),
    ]:
        with pytest.raises(psycopg.errors.ExternalRoutineException, match=message):
            lab.run(query, data)
