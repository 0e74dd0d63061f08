"""Bad input gets an error that names the cause, and changes nothing."""

import pytest
from support import ERRORS, every_interface, every_way

STATE = """SELECT ARRAY(SELECT madpca.export_model(model) FROM madpca.models),
    ARRAY(SELECT oid FROM pg_class WHERE relnamespace = current_schema()::regnamespace ORDER BY 1)"""


@pytest.fixture
def refused(lab):
    lab.table("t", [(1, 2), (2, 1), (4, 4)], note=("text", "123"))
    lab.db.fit("m", "t").apply("t", "old")

    def check(message, interface, *call, **options):
        before = lab.rows(STATE)
        with pytest.raises(ERRORS, match=message):
            lab.call(interface, *call, **options)
        assert lab.rows(STATE) == before

    return check


BAD_CALLS = [
    ("nothing", {}, "'nothing' does not exist"),
    ("no.thing", {}, "'no.thing' does not exist"),
    ("SELECT * FROM t", {}, "must be the name of a table or view"),
    ("t; DROP TABLE t", {}, "must be the name of a table or view"),
    ("t", {"features": ["x1", "X2"]}, 'column "X2" of .*t does not exist'),
    ("t", {"exclude": ["x9"]}, 'column "x9" of .*t does not exist'),
    ("t", {"group_by": ["x9"]}, 'column "x9" of .*t does not exist'),
    ("t", {"features": ["x1", "x1"]}, '"x1" is named twice'),
    ("t", {"features": ["x1"], "group_by": ["x1"]}, '"x1" is in features, and also'),
    ("t", {"features": ["x1", "note"]}, '(?s)"note" of .*t is text, not a number.*note::float8'),
    ("t", {"weights": "note"}, '"note" of .*t is text, not a number'),
    ("t", {"exclude": ["x1", "x2"]}, "no numeric columns"),
    ("t", {"n_components": 3}, "n_components is 3, but there are only 2 features"),
    ("t", {"n_components": 0}, "n_components must be at least 1, not 0"),
    ("t", {"variance": 1.5}, r"variance must be in \(0, 1\], not 1.5"),
    ("t", {"variance": float("nan")}, "variance must be in"),
    ("t", {"sample": 0.0}, "sample must be in"),
    ("t", {"ddof": 3}, "3 rows are not more than ddof"),
    ("t", {"memory_mb": 0}, "memory_mb must be at least 8"),
]


@every_interface
def test_bad_names_and_options(refused, interface):
    for source, options, message in BAD_CALLS:
        refused(message, interface, "fit", "m", source, replace=True, **options)
    refused('model "m" already exists', interface, "fit", "m", "t")
    refused("model must be a name of 1 to 200", interface, "fit", "", "t")
    refused('(?s)model "x" does not exist.*The models are "m"', interface, "drop_model", "x")


@pytest.mark.parametrize("interface", ["sql", "python"])
def test_unknown_choices(refused, interface):
    refused('method must be .*, not "fast"', interface, "fit", "n", "t", method="fast")
    refused('missing must be drop, mean or error, not "skip"', interface, "fit", "n", "t", missing="skip")
    refused('layout must be .*, not "rows"', interface, "apply", "m", "t", "out", layout="rows")
    refused("runs only from Python and the command line", "sql", "fit", "n", "t", method="client")
    refused("there is no option 'k'", "python", "fit", "n", "t", k=2)
    refused("use variance for a share", "python", "fit", "n", "t", n_components=0.9)


BAD_ROWS = [
    ("SELECT 1.0 AS a WHERE false", {}, "is empty"),
    ("SELECT '{1}'::int[] AS a WHERE false", {}, "is empty"),
    ("SELECT 1.0 AS a, 2.0 AS b", {}, "only 1 complete row, and at least 2 rows are needed"),
    ("SELECT 1.0 AS a, 2.0 AS b", {"ddof": 0}, "only 1 complete row"),
    ("VALUES (1, 2, 3), (2, 1, 0)", {"n_components": 3}, "2 rows and 3 features allow at most 2"),
    ("VALUES ('{1, 2}'::int[]), ('{3, 1}'), ('{1, 2, 3}')", {}, "ragged.*length 2, found one of length 3"),
    ("VALUES ('{1, 2}'::int[]), ('{3, 1}'), ('{}')", {}, "ragged.*length 0"),
    ("VALUES ('{1, 2}'::int[]), ('{{3}, {1}}')", {}, "array of 2 dimensions"),
    ("VALUES ('{1, 2}'::int[], 1), ('{3, 1}', 2)", {}, 'ambiguous.*arrays "column1".*numeric columns "column2"'),
    ("VALUES (1, 2), (2, 1), (3, 'Infinity'::float8)", {}, 'column "column2" holds infinity'),
    ("VALUES (1, 2), (2, 1), (3, '-Infinity'::float8)", {"missing": "mean"}, 'column "column2" holds infinity'),
    ("VALUES (1, 2), (2, 1), (NULL, '-Infinity'::numeric)", {}, 'column "column2" holds infinity'),
    ("VALUES ('{1, 2}'::real[]), ('{3, 1}'), ('{Infinity, 1}')", {}, r'column "column1\[1\]" holds infinity'),
    ("VALUES (1, 1e200::float8), (2, -1e200)", {}, "too large"),
    ("VALUES (1, 1e-200::float8), (2, 3e-200)", {}, '"column2" are too small'),
    ("VALUES (1, NULL::int), (2, NULL)", {}, 'no complete rows.*"column2"'),
    ("VALUES (1, NULL::int), (2, NULL)", {"missing": "mean"}, 'no complete rows.*"column2"'),
    ("VALUES (1, 1), (2, 3), (3, NULL), (4, NULL), (5, NULL)", {}, r'3 of 5 rows .* missing .*"column2" \(3\)'),
    ("VALUES (1, 1), (2, 3), (3, 'NaN'::real)", {"missing": "error"}, r'1 of 3 rows .* missing .*"column2" \(1\)'),
    ("VALUES (1, 1), (2, -3)", {"weights": "column2"}, '"column2" holds the negative weight -3'),
    ("VALUES (1, 1), (2, 2), (3, 'Infinity'::real)", {"weights": "column2"}, '"column2" holds infinity'),
    ("VALUES (1, 0), (2, 0)", {"weights": "column2"}, "no rows of positive weight"),
    ("VALUES (1, 0.5), (2, 0.5), (3, 0.5)", {"weights": "column2"}, "need ddof => 0"),
    ("VALUES (1, 1), (2, 2)", {"group_by": ["column2"]}, "every group .* is too small"),
    ("VALUES (1), (1)", {"whiten": True}, "no variance to whiten"),
]  # fmt: skip


@every_way
def test_bad_rows(lab, refused, way):
    for query, options, message in BAD_ROWS:
        lab.run(f"DROP TABLE IF EXISTS bad; CREATE TABLE bad AS {query}")
        refused(message, way[0], "fit", "m", "bad", method=way[1], replace=True, **options)


def test_moments_that_cannot_fit_in_memory(lab):
    lab.run(
        "CREATE TABLE wide AS SELECT i % 50 AS g, array_fill(i, '{200}') AS x FROM generate_series(1, 99) AS i"
    )
    with pytest.raises(ERRORS, match=r"50 groups with 200 features need about \d+ MB, but 8 MB are allowed"):
        lab.db.moments("wide", group_by="g", memory_mb=8)


@every_interface
def test_bad_apply(lab, refused, interface):
    lab.run("""
        CREATE VIEW lacking AS SELECT x1 FROM t; CREATE VIEW texts AS SELECT x1, note AS x2 FROM t;
        CREATE VIEW clash AS SELECT *, 1 AS pc1 FROM t;
        CREATE VIEW endless AS SELECT x1, 'Infinity'::float8 AS x2 FROM t;
        CREATE TABLE base AS TABLE t; CREATE VIEW over_base AS TABLE base;
        CREATE TABLE parts (LIKE t) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parts DEFAULT""")
    for source, output, options, message in [
        ("t", "old", {}, "old already exists"),
        ("t", "t", {"replace": True}, "is the source"),
        ("over_base", "base", {"replace": True}, "(?s)other objects depend on it.*over_base"),
        ("parts", "part", {"replace": True}, "cannot replace"),
        ("t", "parts", {"replace": True}, "cannot replace"),
        ("t", '"PCA Tools"._fits', {"replace": True}, "cannot replace"),
        ("base", "t", {"replace": True}, 'the source that model "m" was fitted on'),
        ("t", "x" * 64, {}, "longer than 63 bytes"),
        ("t", "nowhere.out", {}, 'schema "nowhere" does not exist'),
        ("lacking", "old", {"replace": True}, 'column "x2" of .*lacking does not exist'),
        ("texts", "old", {"replace": True}, '"x2" of .*texts is text'),
        ("clash", "old", {"replace": True}, '"pc1" of .*clash has the name of an output column'),
        ("endless", "old", {"replace": True}, 'column "x2" holds infinity'),
        ("t", "out", {"keep": ["nope"]}, 'column "nope" of .*t does not exist'),
        ("t", "out", {"n_components": 3}, "n_components must be from 1 to the model's 2, not 3"),
        ("t", "out", {"diagnostics": True, "alpha": 2.0}, "alpha must be"),
    ]:
        refused(message, interface, "apply", "m", source, output, **options)
    refused('model "x" does not exist', interface, "apply", "x", "t", "out")
    refused('the source that model "m" was fitted on', interface, "inverse", "m", "old", "t", replace=True)
    refused('neither a column "pc1" nor', interface, "inverse", "m", "t", "out")


def test_bad_project(lab, refused):
    for arguments, message in [
        ("'{1, 2, 3}'::float8[]", "needs 2 values, not 3"),
        ("'{1, Infinity}'::float8[]", '"x2" holds infinity'),
        ("'{1, 2}'::float8[], '{\"g\": 1}'", "group_key must be {} for a model without groups"),
    ]:
        with pytest.raises(ERRORS, match=message):
            lab.run(f"SELECT madpca.project('m', {arguments})")
