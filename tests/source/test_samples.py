"""A sample is fair wherever the rows lie: in partitions, in batches, or on another server."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sampling import DAYS, ROWS, assert_fair, counts_by_slot, partitioned
from support import every_method


@every_method
def test_partitions_children_and_their_views(lab, method):
    lab.run(f"{partitioned('t')} INSERT INTO t {ROWS}; CREATE TABLE parent (LIKE t)")
    for day in range(DAYS):
        lab.run(f"CREATE TABLE c{day} () INHERITS (parent); INSERT INTO c{day} TABLE t_{day}")
    lab.run("CREATE VIEW v AS SELECT slot, i FROM t WHERE day >= 0")
    for source in ("t", "parent", "v"):
        counts = counts_by_slot(lab, source, method=method)
        assert_fair(counts)
        assert counts == counts_by_slot(lab, source, method="aggregates")


def test_partitions_that_are_made_again_give_the_same_sample(lab):
    counts = []
    for _ in range(2):
        lab.run(f"DROP TABLE IF EXISTS t; {partitioned('t')} INSERT INTO t {ROWS}")
        counts.append(counts_by_slot(lab, "t"))
    assert_fair(counts[0])
    assert counts[0] == counts[1]


def test_every_solver_takes_the_same_rows_of_partitions(lab):
    lab.run(f"{partitioned('t')} INSERT INTO t {ROWS}")
    options = {"features": ["slot", "i"], "sample": 0.1, "seed": 2}
    (expected,) = lab.db.moments("t", **options)
    assert expected.n % DAYS
    for solver in ("gram", "randomized"):
        model = lab.db.fit(None, "t", solver=solver, n_components=1, method="client", **options)
        assert_allclose(model.mean_, expected.mean)


def test_updates_take_other_rows_of_each_batch(lab):
    lab.run("CREATE TABLE batch AS SELECT i % 8 AS slot, i::float8 FROM generate_series(0, 31) AS i")
    model = lab.db.fit("m", "batch", features=["i"], sample=0.5, seed=1)
    sizes = [model.n_samples_, *(lab.db.model("m").update("batch").n_samples_ for _ in range(12))]
    assert len(set(np.diff(sizes))) > 2
    assert lab.value("SELECT options -> 'seed' FROM madpca.models") == 1


@pytest.mark.parametrize("source", ["t", "v"])
def test_a_plain_table_gives_the_rows_that_its_addresses_choose(lab, source):
    lab.run(f"CREATE TABLE t AS {ROWS}; CREATE VIEW v AS TABLE t")
    expected = lab.rows(
        "SELECT count(*), avg(i) FROM t WHERE hashtidextended(ctid, 7) & (2 ^ 40 - 1)::int8 < 2 ^ 38"
    )
    (found,) = lab.db.moments(source, features=["i"], sample=0.25, seed=7)
    assert_allclose([(found.n, found.mean[0])], expected)
