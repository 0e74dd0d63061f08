"""matrix_densify and matrix_sparsify."""

import numpy as np
import psycopg
import pytest
from numpy.testing import assert_array_equal


def types(lab, table):
    return [(c.name, c.type_display) for c in lab.run(f"SELECT * FROM {table} LIMIT 0").description]


@pytest.mark.parametrize("zeros", [np.s_[2], np.s_[-1], np.s_[:, -1], np.s_[-1, -1], np.s_[:]], ids=str)
def test_there_and_back(lab, zeros):
    x = np.random.default_rng(0).normal(size=(5, 4))
    x[zeros] = 0
    lab.table("t", x, as_array=True)
    assert lab.dicts("SELECT * FROM madpca.matrix_sparsify('t', 'row=id, val=x', 's')") == [
        {"output_table": "s"}
    ]
    corner = [] if x[-1].any() and x[:, -1].any() else [(5, 4, 0)]
    cells = [(r + 1, c + 1, x[r, c]) for r, c in np.argwhere(x)]
    assert lab.rows("SELECT id, col_num, x FROM s ORDER BY 1, 2") == cells + corner
    lab.run("SELECT madpca.matrix_densify('s', 'row=id, val=x', 'd')")
    assert_array_equal(lab.matrix("SELECT x FROM d ORDER BY id"), x)


def test_names_and_types(lab):
    lab.run(
        'CREATE VIEW "In" ("Row, 1=", c, val) AS VALUES (3::bigint, 2, 7), (1, 1, 5), (2, 1, NULL), (9, 9, NULL)'
    )
    lab.run(
        """SELECT madpca.matrix_densify('"In"', ' ROW = "Row, 1=",col=C, trans=False', 'd', 'val="%s ""v"')"""
    )
    assert types(lab, "d") == [("Row, 1=", "int8"), ('%s "v', "float8[]")]
    assert lab.rows("SELECT * FROM d ORDER BY 1") == [(1, [5, 0]), (2, [0, 0]), (3, [0, 7])]
    lab.run("CREATE VIEW v (row_num, val) AS VALUES (1::smallint, '[0:2]={9007199254740993,0,0}'::bigint[])")
    lab.run("SELECT madpca.matrix_sparsify('v', NULL, 's', 'col=j')")
    assert types(lab, "s") == [("row_num", "int2"), ("j", "int4"), ("val", "int8")]
    assert lab.rows("SELECT * FROM s ORDER BY j") == [(1, 1, 2**53 + 1), (1, 3, 0)]


@pytest.mark.needs("vector")
def test_vectors(lab):
    lab.run("""CREATE VIEW v (row_num, val) AS VALUES (1, '[0,1.5]'::"Ext".vector)""")
    lab.run("SELECT madpca.matrix_sparsify('v', '', 's')")
    assert lab.rows("SELECT * FROM s") == [(1, 2, 1.5)]


def test_what_is_not_a_matrix_is_refused(lab):
    for function, rows, arguments, message in [
        ("densify", "(1, 1, 1), (1, 1, 2)", "", "row 1, column 1 is duplicated"),
        ("densify", "(0, 1, 1)", "", '"row_num" holds the index 0'),
        ("densify", "(1e12, 1, 1)", "", '"row_num" holds the index 1000000000000'),
        ("densify", "(1, 1.5, 1)", "", '"col_num" holds the index 1.5'),
        ("densify", "(1, 1, 1), (NULL, 1, 1)", "", "holds the index NULL"),
        ("densify", "(1, 1, NULL::integer)", "", "is empty"),
        ("densify", "(1, 1, ARRAY[1])", "", r"must hold numbers, but is of type integer\[\]"),
        ("densify", "(1, 1, 1)", "row=nope", r'"nope" .* does not exist \(row in in_args\)'),
        ("densify", "(1, 1, 1)", "rows=row_num", "in_args must be a list such as"),
        ("sparsify", "(1, 0, 1)", "", "must hold arrays of numbers"),
        ("sparsify", "(1, 0, ARRAY[1]), (3, 0, ARRAY[1])", "", "has 3 in the place of 2"),
        ("sparsify", "(1, 0, ARRAY[1]), (1, 0, ARRAY[1])", "", "has 1 in the place of 2"),
        ("sparsify", "(1, 0, ARRAY[1]), (2, 0, ARRAY[1, 2])", "", "row 2 has 2 values, but row 1 has 1"),
        ("sparsify", "(1, 0, ARRAY[1]), (2, 0, NULL)", "", "row 2 is not a list"),
        ("sparsify", "(1, 0, ARRAY[[1]])", "", "row 1 is not a list"),
        ("sparsify", "(1, 0, ARRAY[1, NULL])", "", "row 1 holds a NULL"),
        ("sparsify", "(1, 0, ARRAY[1]) LIMIT 0", "", "it is empty"),
    ]:
        lab.run(f"DROP VIEW IF EXISTS v; CREATE VIEW v (row_num, col_num, val) AS VALUES {rows}")
        with pytest.raises(psycopg.Error, match=message):
            lab.run(f"SELECT madpca.matrix_{function}('v', $1, 'out')", arguments)
        with pytest.raises(psycopg.Error, match=f"{message}|already exists"):
            lab.run(f"SELECT madpca.matrix_{function}('v', $1, 'v')", arguments)
    assert lab.value("SELECT to_regclass('out')") is None


@pytest.mark.parametrize("function", ["matrix_densify", "matrix_sparsify"])
def test_help(lab, function):
    assert f"{function}('usage')" in lab.value(f"SELECT madpca.{function}()")
    assert "row=row_num" in lab.value(f"SELECT madpca.{function}(message => 'usage')")
