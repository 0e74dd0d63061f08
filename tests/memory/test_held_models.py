"""A Model object that is held while its stored model is replaced."""

import numpy as np
import oracle
import psycopg
import pytest
import sqlalchemy as sa

import madpca

X = oracle.correlated(30, 4)
ROW = dict(zip("abcd", X[0], strict=True))


@pytest.mark.parametrize("change", [{"features": list("cba")}, {"features": list("abd")}, {"group_by": "g"}])
def test_a_row_is_not_laid_out_by_one_model_and_scored_by_another(lab, change):
    lab.table("t", X, list("abcd"), g=("integer", [0, 1] * 15))
    options = {"features": list("abc"), "n_components": 2, "replace": True}
    old = lab.db.fit("m", "t", **options)
    table = sa.table("t", *map(sa.column, ["id", *"abcd"]))
    query = sa.select(*old.score_columns(table)).where(table.c.id == 1)
    engine = sa.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(lab.dsn), poolclass=sa.NullPool
    )
    with engine.connect() as connection:
        scaled = lab.db.fit("m", "t", **options, scale=True)
        np.testing.assert_allclose(old.project(ROW), scaled.transform(ROW))
        np.testing.assert_allclose(connection.execute(query).one(), scaled.transform(ROW))
        new = lab.db.fit("m", "t", **options | change)
        with pytest.raises(sa.exc.DBAPIError, match="other features or group columns"):
            connection.execute(query)
    for call in (old.project, old.explain_outlier):
        with pytest.raises(madpca.Error, match="other features or group columns"):
            call(ROW)
    assert list(old.loadings()) == list(new.loadings())
    assert list(old.scores("t")) == list(new.scores("t"))


def test_a_chart_refuses_a_model_that_has_become_whitened(lab):
    lab.table("t", X)
    old = lab.db.fit("m", "t", exclude="id")
    lab.db.fit("m", "t", exclude="id", whiten=True, replace=True)
    with pytest.raises(madpca.Error, match="has changed"):
        old.plot_scores("t")
