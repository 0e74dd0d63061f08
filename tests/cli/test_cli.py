"""What the command line prints, and how it ends."""

import json
import os
import signal
import subprocess
import sys

import pytest
from processes import wait_until
from support import SCHEMA

COMMAND = [sys.executable, "-m", "madpca"]


def words(text):
    return [line.split() for line in text.splitlines() if line.strip(" ─")]


def test_fit_list_moments_and_project(lab):
    lab.table("t", [(1, 2), (2, 4), (3, 6)], ["[red]a", "b\x1b[2J"])
    assert words(lab.shell("list")) == [["There", "are", "no", "models."]]
    assert words(lab.shell("fit", "m", "t", "--n-components", 1, "--features", "[red]a,b\x1b[2J"))[1:] == [
        ["component", "eigenvalue", "std_dev", "proportion", "cumulative"],
        ["1", "5", "2.2361", "1", "1"],
    ]
    assert words(lab.shell("list"))[1][:6] == ["m", f"{lab.schema}.t", "1", "3", "2", "1"]
    printed = words(lab.shell("moments", "t"))
    assert printed[printed.index(["Covariance"]) + 2 :][:2] == [["[red]a", "1", "2"], ["b\\x1b[2J", "2", "4"]]
    assert json.loads(lab.shell("project", "m", "-1", "-2")) == [pytest.approx(-3 * 5**0.5)]
    assert json.loads(lab.shell("project", "m", "3,6")) == [pytest.approx(5**0.5)]


def test_an_error_is_a_message_and_a_status(lab):
    environment = {**os.environ, "DATABASE_URL": lab.dsn, "MADPCA_SCHEMA": SCHEMA}
    result = subprocess.run(
        [*COMMAND, "fit", "m", "nothing"], env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("ERROR: table or view 'nothing' does not exist\nHINT: ")


def test_help_loads_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "explain-outlier" in result.stdout
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "cyclopts" in loaded
    assert not loaded & {"numpy", "psycopg", "sqlalchemy", "altair"}


@pytest.mark.parametrize("method", ["auto", "client"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_work_in_the_server(lab, method, ending):
    lab.run(
        "CREATE VIEW slow AS SELECT i AS x FROM generate_series(1, 9) AS i WHERE pg_sleep(30 + 0 * i) IS NOT NULL"
    )
    sleeping = (
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    )
    arguments = ["fit", "m", "slow", "--method", method, "--dsn", lab.dsn, "--schema", SCHEMA]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: lab.value(sleeping))
        process.send_signal(ending)
        assert "Traceback" not in process.communicate(timeout=20)[1]
    assert process.returncode == 130
    wait_until(lambda: not lab.value(sleeping), seconds=5)
    assert lab.db.models() == []
