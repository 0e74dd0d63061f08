"""The cases that every engine must get right, and the answers for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_covariance, correlated

ROWS = 3000
CASES = {
    "plain": {},
    "groups": {"group_by": ["g"]},
    "weights": {"weights": "w"},
    "gaps": {"missing": "drop"},
    "filled gaps": {"missing": "mean"},
    "all at once": {"group_by": ["g"], "weights": "w", "missing": "mean"},
}
every_case = pytest.mark.parametrize("options", CASES.values(), ids=CASES)
every_layout = pytest.mark.parametrize("as_array", [False, True], ids=["columns", "array"])


class Case:
    """A table `base` whose groups lie far from zero and from each other."""

    def __init__(self, lab, options, as_array):
        random = np.random.default_rng(2)
        self.options = options | {"features": ["x"] if as_array else ["x1", "x2", "x3"]}
        group = random.integers(3, size=ROWS)
        self.groups = np.array(["a", "it's", None])[group]
        self.weights = random.integers(4, size=ROWS)
        self.x = correlated(ROWS, 3) + np.outer(group, [0, 1e9, 1]) + [1.7e12, 0, 0]
        if "missing" in options:
            self.x[random.random(ROWS) < 0.1, 0] = np.nan
            self.x[:1500][group[:1500] == 0, 0] = np.nan
        cells = [[None if np.isnan(v) and i % 2 else v for v in row] for i, row in enumerate(self.x.tolist())]
        lab.table("base", cells, as_array=as_array, g=("text", self.groups), w=("int", self.weights.tolist()))

    def check(self, found):
        is_grouped = "group_by" in self.options
        assert len(found) == (3 if is_grouped else 1)
        for moments in found:
            chosen = self.groups == moments.group_key["g"] if is_grouped else np.full(ROWS, True)
            x = np.repeat(self.x[chosen], self.weights[chosen] if "weights" in self.options else 1, axis=0)
            gaps = np.isnan(x[:, 0])
            offset = np.array([1.7e12, 0, 0])
            x = x - offset  # exactly, so that a float can hold the mean
            if self.options.get("missing") == "mean":
                x[gaps, 0] = x[~gaps, 0].mean()
            else:
                x = x[~gaps]
                assert moments.rows_dropped == gaps.sum()
            assert moments.n == len(x)
            mean = x.astype(np.longdouble).mean(axis=0).astype(float) + offset
            assert_allclose(moments.mean, mean, rtol=1e-11)
            assert_covariance(moments.covariance, x)


def was_gathered(lab):
    return lab.noticed("pass through this server")


# (a statement that spoils one row of t, options, the error)
BAD_ROWS = [
    ("UPDATE t SET x2 = 'Infinity' WHERE id = 2999", {}, 'column "x2" holds infinity'),
    ("UPDATE t SET x2 = 'Infinity' WHERE id = 2999", {"missing": "mean"}, 'column "x2" holds infinity'),
    ("UPDATE t SET w = -2 WHERE id = 2999", {"weights": "w"}, "negative weight -2"),
    ("UPDATE t SET x2 = NULL WHERE id = 2999", {"missing": "error"}, r'1 of 3000 rows.*"x2" \(1\)'),
    ("UPDATE t SET x2 = 1e200 WHERE id = 2999", {}, "too large"),
    ("UPDATE t SET x2 = id * 1e-200", {}, "too small"),
    ("DELETE FROM t", {}, "is empty"),
    ("DELETE FROM t", {"group_by": ["g"], "missing": "mean"}, "is empty"),
]
every_bad_row = pytest.mark.parametrize(("statement", "options", "message"), BAD_ROWS)
