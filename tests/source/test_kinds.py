"""A kind of feature that changes a column's numbers is never scored as if it did not."""

import numpy as np
import pytest
import sqlalchemy as sa
from support import ERRORS


def test_the_table_of_kinds_keeps_its_promises(lab):
    # A model does not record its plain kinds, so madpca/memory/cells.py must read each as the server does.
    plain = {name for (name,) in lab.rows("SELECT name FROM madpca._kinds() WHERE is_plain")}
    assert plain == {"number", "boolean", "array", "vector", "sparse_vector"}
    # Kernels read arrays and vectors straight from their column.
    assert lab.rows("SELECT name FROM madpca._kinds() WHERE NOT is_plain AND layout <> 'columns'") == []
    contested = """
        SELECT item_type FROM madpca._kinds(), unnest(item_types) AS item_type
        WHERE is_plain GROUP BY item_type, layout = 'array' HAVING count(*) > 1"""
    assert lab.rows(contested) == []


def test_a_kind_that_is_not_known_is_refused(lab):
    lab.table("t", np.random.default_rng(0).normal(size=(9, 2)))
    lab.db.fit("m", "t")
    digest = "SELECT madpca._digest(model, fits) FROM madpca._read_model('m')"
    plain_digest = lab.value(digest)
    lab.run("""UPDATE madpca._models SET options = options || '{"kinds": {"x1": "cube_root"}}'""")
    assert lab.value(digest) != plain_digest
    model = lab.db.model("m")
    for use in [
        lambda: model.transform([1.0, 2.0]),
        lambda: model.inverse_transform([1.0, 2.0]),
        lambda: model.score_columns(sa.table("t", sa.column("x1"), sa.column("x2"))),
        lambda: lab.run("SELECT madpca.project('m', ARRAY[1, 2]::float8[])"),
        lambda: lab.run("SELECT madpca.explain_outlier('m', ARRAY[1, 2]::float8[])"),
        lambda: model.apply("t", "scores"),
        model.to_sklearn,
        model.to_json,
        lambda: model.update("t"),
        lambda: model.export_madlib("pc"),
    ]:
        with pytest.raises(ERRORS, match="cube_root"):
            use()
