"""`madpca demo`, run as a user would."""

import os
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from processes import environment, leftovers, open_folder, wait_until

from madpca.demo import load_penguins
from madpca.server import temporary_server

pytestmark = [pytest.mark.local, pytest.mark.needs("binaries")]

MADPCA = Path(sys.executable).with_name("madpca")
INTERRUPTED = 130


@pytest.fixture
def temp():
    with open_folder() as folder:
        yield folder


@pytest.fixture
def start_demo(temp, tmp_path):
    """Start the demo in `tmp_path` and in a process group of its own, as a shell would."""
    started = []

    def start(*options, **variables):
        process = subprocess.Popen(
            [MADPCA, "demo", *options],
            cwd=tmp_path,
            env=environment(TMPDIR=temp, COLUMNS=80, PSQLRC=os.devnull, **variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell starts background jobs with SIGINT ignored, and children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def send(process, line):
    process.stdin.write(f"{line}\n")
    process.stdin.flush()


def read_until(process, text):
    assert any(text in line for line in process.stdout), f"the output ended without {text!r}"


def read_screen_until(keyboard, text):
    screen = b""
    while text not in screen:
        assert select.select([keyboard], [], [], 60)[0], screen
        screen += os.read(keyboard, 4096)


def left_by_demo(temp):
    """Anything but the report, which is meant to stay."""
    return [left for left in leftovers(temp) if not left.endswith(".html")]


def is_sleeping(temp):
    (folder,) = temp.glob("madpca-*")
    with psycopg.connect(host=str(folder), port=5432, user="postgres", dbname="postgres") as connection:
        return connection.execute("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'").fetchone()


def test_load_penguins():
    with temporary_server() as server, psycopg.connect(server.dsn) as connection:
        load_penguins(connection, "My Birds")
        counts = connection.execute(
            'SELECT count(*), max(id), count(body_mass_g), count(sex) FROM "My Birds"'
        )
        assert counts.fetchone() == (344, 344, 342, 333)
        first = connection.execute('SELECT * FROM "My Birds" WHERE id = 1').fetchone()
        assert first == (1, "Adelie", "Torgersen", 39.1, 18.7, 181, 3750, "male", 2007)


def test_prints_the_sql_and_the_known_answer(start_demo, temp):
    demo = start_demo(PGHOST=temp, PGUSER="someone", DATABASE_URL="not a URL", MADPCA_SCHEMA="theirs")
    output, _ = demo.communicate(timeout=120)
    assert demo.returncode == 0, output
    assert "madpca.fit('penguins', 'penguins', scale => true," in output
    assert "madpca.apply(" in output
    loadings = dict(re.findall(r"^\W*(\w+_(?:mm|g))\W+?(-?0\.\d+)", output, re.MULTILINE))
    assert {feature: float(loading) for feature, loading in loadings.items()} == pytest.approx(
        {"bill_length_mm": 0.455, "bill_depth_mm": -0.400, "flipper_length_mm": 0.576, "body_mass_g": 0.548},
        abs=1e-3,
    )
    assert re.search(r"Gentoo\W+123\W", output)
    assert max(map(len, output.splitlines())) <= 80
    assert "…" not in output
    (report,) = temp.iterdir()
    assert str(report) in output.splitlines()
    assert "Chinstrap" in report.read_text("utf-8")
    assert left_by_demo(temp) == []


def test_psql_copies_a_file_by_its_relative_path(start_demo, temp, tmp_path):
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n2,4\n3,6\n")
    demo = start_demo("--psql", PGUSER="someone")
    script = r"""
        CREATE TABLE mine (a float8, b float8);
        \copy mine FROM 'mine.csv' CSV HEADER
        SELECT 'first=' || round(eigenvalue::numeric, 6) FROM madpca.fit('mine', 'mine', n_components => 1);
    """
    output, _ = demo.communicate(script, timeout=120)
    assert demo.returncode == 0, output
    assert "first=5.000000" in output
    assert left_by_demo(temp) == []


def test_ctrl_c_in_psql_cancels_only_the_query(temp):
    # psql carries on after Ctrl-C only when it has a terminal.
    keyboard, terminal = os.openpty()
    with subprocess.Popen(
        [MADPCA, "demo", "--psql"],
        env=environment(TMPDIR=temp, PSQLRC=os.devnull, PSQL_HISTORY=os.devnull, PSQL_PAGER="cat"),
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
    ) as demo:
        os.close(terminal)
        try:
            read_screen_until(keyboard, b"postgres=#")
            os.write(keyboard, b"SELECT pg_sleep(60);\n")
            wait_until(lambda: is_sleeping(temp))
            os.killpg(demo.pid, signal.SIGINT)
            read_screen_until(keyboard, b"canceling statement")
            os.write(keyboard, b"SELECT 'rows=' || count(*) FROM penguin_scores;\n")
            read_screen_until(keyboard, b"rows=344")
            os.write(keyboard, b"\\q\n")
            assert demo.wait(60) == 0
        finally:
            demo.kill()
            os.close(keyboard)
    assert left_by_demo(temp) == []


def test_sigterm_during_a_query_in_psql_ends_everything(start_demo, temp):
    demo = start_demo("--psql")
    read_until(demo, "Now in psql")
    send(demo, "SELECT pg_sleep(60);")
    wait_until(lambda: is_sleeping(temp))
    demo.terminate()
    assert demo.wait(30) == INTERRUPTED
    assert left_by_demo(temp) == []


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_during_the_start_ends_it_quietly(start_demo, temp, name):
    demo = start_demo()
    wait_until(lambda: list(temp.glob("madpca-*")))
    os.killpg(demo.pid, signal.Signals[name])
    output, _ = demo.communicate(timeout=60)
    assert demo.returncode == INTERRUPTED
    assert "Traceback" not in output
    assert left_by_demo(temp) == []
