"""measure_recall, against scikit-learn's search and against data whose answer is known."""

import re

import numpy as np
import oracle
import pytest
from sklearn.metrics import pairwise_distances

import madpca
from madpca.recall import measure_recall


def nearest(queries, corpus, metric, count):
    distances = (
        -queries @ corpus.T if metric == "inner_product" else pairwise_distances(queries, corpus, metric)
    )
    return [set(row[:count]) for row in distances.argsort(axis=1)]


@pytest.mark.parametrize(("rows", "width", "candidates"), [(300, 12, 5), (60, 80, 15)])
def test_recall_matches_a_plain_search(lab, rows, width, candidates):
    x = oracle.correlated(rows, width)
    lab.table("t", x, as_array=True)
    order = lab.rows("SELECT id - 1 FROM t ORDER BY hashint8extended(id, 3)")
    queries, corpus = np.split(x[[i for (i,) in order]], [rows // 10])
    found = measure_recall(lab.db, "t", n_components=[6, 3], neighbors=5, candidates=candidates, seed=3)
    assert [row["n_components"] for row in found.measured] == [3, 3, 6, 6]
    for row in found.measured:
        components = oracle.pca(corpus, center=row["center"]).components[: row["n_components"]]
        reduced = [(part - corpus.mean(axis=0) * row["center"]) @ components.T for part in (queries, corpus)]
        for metric in ("l2", "cosine", "inner_product"):
            pairs = zip(
                nearest(queries, corpus, metric, 5), nearest(*reduced, metric, candidates), strict=True
            )
            assert row[metric] == pytest.approx(np.mean([len(a & b) / 5 for a, b in pairs]))


@pytest.mark.parametrize("kind", ["real[]", pytest.param('"Ext".vector', marks=pytest.mark.needs("vector"))])
def test_it_finds_the_rank_and_that_centring_spoils_angles(lab, kind):
    random = np.random.default_rng(0)
    lab.table("t", (random.normal(size=(400, 8)) + 2) @ random.normal(size=(8, 30)), as_array=True)
    lab.run(f"ALTER TABLE t ALTER x TYPE {kind}; INSERT INTO t VALUES (0, NULL)")
    advice = {row["metric"]: row for row in measure_recall(lab.db, "t", target=0.99).recommended}
    assert {row["n_components"] for row in advice.values()} == {8}
    assert not advice["cosine"]["center"]
    assert not advice["inner_product"]["center"]
    printed = lab.shell("recall", "t", "--target", 0.99, "--n-components", 2, 4, "--rows", 200)
    assert "20 queries among 180 rows" in printed
    assert re.search(r"l2 +4 .*(?i:false|no)", printed)


def test_duplicates_count_as_the_same_neighbour(lab):
    lab.table("t", oracle.correlated(8, 4).repeat(40, axis=0))
    assert {row["l2"] for row in measure_recall(lab.db, "t", n_components=[2]).measured} == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neighbors": 0}, "1 <= neighbors"),
        ({"target": 90}, "target must be"),
        ({"n_components": [4]}, "from 1 to 3"),
        ({"neighbors": 30}, "too few"),
    ],
)
def test_bad_options_are_named(lab, options, message):
    lab.table("t", oracle.correlated(50, 3))
    with pytest.raises(madpca.InputError, match=message):
        measure_recall(lab.db, "t", **options)
