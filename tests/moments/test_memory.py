"""memory_mb bounds what the server really takes, or the call is refused."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, every_method

COLUMNS = ", ".join(f"sin(i * {j}.1) AS x{j}" for j in range(1, 9))


def peak_mb(lab):
    """The backend's highest use so far, less the shared buffers that it has touched."""
    status = lab.value("SELECT pg_read_file('/proc/self/status')")
    kilobytes = {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}
    return (kilobytes["VmHWM"] - kilobytes["RssShmem"]) / 1024


def unanalysed(lab, groups, rows, columns=COLUMNS):
    lab.run(
        f"CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT i % {groups} AS g, {columns}"
        f" FROM generate_series(1, {groups * rows}) AS i; CREATE VIEW v AS TABLE t OFFSET 0"
    )


@pytest.mark.needs("superuser")
@pytest.mark.parametrize(
    ("interface", "name", "groups", "options"),
    [
        ("sql", "m", 5000, {}),
        ("python", "m", 2500, {"missing": "mean"}),
        ("python", None, 4800, {"method": "client"}),
    ],
)
def test_many_groups_stay_within_memory_mb(lab, interface, name, groups, options):
    unanalysed(lab, groups, 9)
    before = peak_mb(lab)
    lab.call(interface, "fit", name, "t", group_by=["g"], memory_mb=100, **options)
    assert peak_mb(lab) - before < 100
    assert lab.value("SELECT count(*) FROM madpca.models") == (groups if name else 0)


@every_method
@pytest.mark.parametrize("source", ["t", "v"])
def test_groups_that_the_planner_knows_nothing_of_are_refused(lab, source, method):
    unanalysed(lab, 3000, 2)
    with pytest.raises(ERRORS, match=r"3000 groups with 8 features need about \d+ MB, but 40 MB are allowed"):
        lab.db.moments(source, group_by="g", method=method, memory_mb=40)


@pytest.mark.parametrize("source", ["t", "v"])
def test_groups_that_come_late_stop_the_scan(lab, source):
    unanalysed(lab, 1, 2500)
    lab.run(f"ANALYZE t; INSERT INTO t SELECT i, {COLUMNS} FROM generate_series(1, 1500) AS i")
    with pytest.raises(ERRORS, match=r"at least \d+ groups with 8 features need more than"):
        lab.db.moments(source, group_by="g", method="aggregates", memory_mb=40)


def test_an_update_counts_the_groups_that_the_model_has(lab):
    unanalysed(lab, 600, 2)
    model = lab.db.fit("m", "t", group_by="g", memory_mb=40)
    lab.run("UPDATE t SET g = g + 600")
    with pytest.raises(ERRORS, match="at least 1200 groups"):
        model.update("t", memory_mb=40)
    assert lab.value("SELECT count(*) FROM madpca.models") == 600


def test_gram_counts_what_each_group_takes(lab):
    unanalysed(lab, 2500, 2, "sin(i) AS x, cos(i) AS y")
    with pytest.raises(ERRORS, match="the solver gram needs about"):
        lab.db.fit("m", "v", group_by="g", solver="gram", memory_mb=8)


@every_method
def test_one_large_partition_among_many_small_ones(lab, method):
    lab.run(
        "CREATE TABLE t (i int, x float8) PARTITION BY LIST (i); CREATE TABLE rest PARTITION OF t DEFAULT"
    )
    lab.run(";".join(f"CREATE TABLE t{i} PARTITION OF t FOR VALUES IN ({i})" for i in range(100)))
    lab.run("INSERT INTO t SELECT i, sin(i) FROM generate_series(0, 29999) AS i; ANALYZE t")
    (found,) = lab.db.moments("t", features=["x"], method=method)
    assert found.n == 30000
    assert_allclose(found.std_dev, np.sin(np.arange(30000)).std(ddof=1), rtol=1e-11)
    sampled = [lab.db.moments("t", features=["x"], method=m, sample=0.1, seed=3) for m in (method, "client")]
    assert_allclose(sampled[0][0].mean, sampled[1][0].mean)
