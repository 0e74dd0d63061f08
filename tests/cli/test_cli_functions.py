"""Every public SQL function has a command, with the same arguments."""

import re
from pathlib import Path

import numpy as np
import oracle
from numpy.testing import assert_allclose
from support import SCHEMA

from madpca.cli import app

X = oracle.correlated(12, 3)
# A row is given as several values, and a document as a file.
RENAMED = {"x": "values", "document": "file"}


def test_each_function_and_argument_is_on_the_command_line(lab):
    functions = lab.rows(
        """SELECT proname::text, coalesce(proargnames[:pronargs], '{}') FROM pg_proc p
        JOIN pg_namespace n ON n.oid = pronamespace WHERE nspname = $1 AND proname !~ '^_'
            AND obj_description(p.oid, 'pg_proc') !~ '^Help on' IS NOT FALSE""",
        SCHEMA,
    )
    assert len(functions) > 25
    assert {name.replace("_", "-") for name, _ in functions} <= set(app)
    lacking = {}
    for name, arguments in functions:
        offered = {a.field_info.name for a in app[name.replace("_", "-")].assemble_argument_collection()}
        offered.add("rows_written")  # a procedure returns its result in an argument
        if absent := {a for a in arguments if a not in offered and RENAMED.get(a) not in offered}:
            lacking[name] = absent
    assert lacking == {}


def test_the_manual_lists_every_command():
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    assert {name for name in app if name[0] != "-"} <= set(re.findall(r"`([a-z-]+)", page))


def test_madlibs_commands(lab):
    lab.table("t", X, as_array=True)
    expected, cells = oracle.pca(X), ("id", "j", "x", 12, 3)
    lab.shell("matrix-sparsify", "t", "row=id, val=x", "s", "--out-args", "col=j")
    lab.shell("matrix-densify", "s", "row=id, col=j, val=x", "d")
    lab.shell("pca-train", "d", "pc", "id", "--k", 2, "--result-summary-table", "summary")
    lab.shell("pca-sparse-train", "s", "sparse_pc", *cells, "--variance", 1)
    lab.shell("pca-project", "t", "pc", "dense", "id", "--residual-table", "rest")
    lab.shell("pca-sparse-project", "s", "sparse_pc", "sparse", *cells)
    assert_allclose(lab.matrix("SELECT row_vec FROM dense ORDER BY row_id"), expected.scores[:, :2])
    assert_allclose(lab.matrix("SELECT row_vec FROM sparse ORDER BY row_id"), expected.scores)
    assert lab.rows("SELECT iter, (SELECT count(*) FROM rest) FROM summary") == [(2, 12)]

    lab.shell("import-madlib", "m", "sparse_pc", "--features", "a,b,c")
    assert list(lab.db.model("m").feature_names_in_) == ["a", "b", "c"]
    lab.shell("import-madlib", "m", "pc", "--replace")
    lab.shell("export-madlib", "m", "back")
    assert_allclose(
        lab.matrix("SELECT principal_components FROM back ORDER BY row_id"), expected.components[:2]
    )
    lab.shell("drop-model", "m")
    assert lab.db.models() == []

    lab.table("wide", X)
    for name, matrix in (("covariance", np.cov(X.T, ddof=0)), ("correlation", np.corrcoef(X.T))):
        assert "Wrote" in lab.shell(name, "wide", name, "--target-cols", "x1, x2, x3", "--verbose")
        assert_allclose(lab.matrix(f"SELECT x1, x2, x3 FROM {name} WHERE variable = 'x3'")[0], matrix[2])


def test_filled_columns(lab):
    lab.table("t", X, as_array=True)
    assert lab.shell("filled-columns") == "There are no filled columns.\n"
    lab.db.fit("m", "t").apply_in_place("t", "small", trigger=True)
    assert lab.shell("filled-columns").split()[-4:] == ["m", "t", "small", "True"]
