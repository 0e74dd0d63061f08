"""What must hold for any data. Seeded, so every run tries the same cases."""

import numpy as np
import oracle
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import every_way

quick = settings(
    max_examples=8,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@st.composite
def tables(draw):
    width = draw(st.integers(1, 7))
    # On a grid, so that a shift is exact.
    return np.round(
        oracle.correlated(draw(st.integers(width + 4, 60)), width, draw(st.integers(0, 999))) * 1024
    )


def load(lab, name, x):
    lab.run(f"DROP TABLE IF EXISTS {name}")
    lab.table(name, x)
    return name


@every_way
@quick
@given(x=tables(), scale=st.booleans(), center=st.booleans(), ddof=st.integers(0, 2))
def test_every_way_agrees_with_an_svd(lab, way, x, scale, center, ddof):
    options = {"scale": scale, "center": center, "ddof": ddof}
    model = lab.fit(way, load(lab, "t", x), replace=True, **options)
    oracle.assert_model(model, x, **options)
    assert_allclose(model.components_ @ model.components_.T, np.eye(x.shape[1]), atol=1e-13)


@every_way
@quick
@given(
    x=tables(), shift=st.integers(-(2**50), 2**50), exponent=st.integers(-400, 400), seed=st.integers(0, 99)
)
def test_row_order_shift_and_scale_do_not_matter(lab, way, x, shift, exponent, seed):
    random = np.random.default_rng(seed)
    units = 2.0 ** (exponent * random.integers(-1, 2, x.shape[1]))
    moved = (random.permutation(x) + shift) * units
    oracle.assert_model(lab.fit(way, load(lab, "t", moved), scale=True, replace=True), x, scale=True)


@every_way
@quick
@given(x=tables(), cuts=st.sets(st.integers(2, 59), max_size=3))
def test_any_split_merges_to_the_whole(lab, way, x, cuts):
    first, *rest = (part for part in np.split(x + 1e12, sorted(cuts)) if len(part))
    lab.fit(way, load(lab, "t", first), replace=True)
    for part in rest:
        lab.call(way[0], "update", "m", load(lab, "t", part), method=way[1])
    model = lab.db.model("m")
    assert model.n_components_ == x.shape[1]
    oracle.assert_model(model, x)
