"""What a report holds, and the charts as Python calls. test_report_browser.py draws the page."""

import html
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import oracle
import pytest
import sqlalchemy as sa
from hostile import SETTINGS
from support import SCHEMA

import madpca

ODD_NAMES = ["</script><b>x", "[red]a.b", "constructor", "a\"b\\'c"]


def data_of(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


def text_of(page):
    """What a reader sees of the first group, without the charts."""
    body = re.sub(r"<(script|style|template)\b.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def texts_in(chart, folder):
    chart.save(folder / "chart.svg")
    return [node.text for node in ElementTree.parse(folder / "chart.svg").findall(".//{*}text")]


def ids(points):
    return [int(point["labels"][0]) for point in points]


@pytest.fixture
def report(tmp_path):
    return lambda model, *source, **options: model.report(tmp_path / "r.html", *source, **options).read_text(
        "utf-8"
    )


@pytest.fixture
def x(lab):
    x = oracle.correlated(300, 5)
    lab.table("t", x, kind=("text", [f"secret {i % 3}" for i in range(300)]))
    return x


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}])
def test_the_numbers_are_the_oracles(lab, x, report, options):
    expected = oracle.pca(x, **options)
    page = report(lab.db.fit("m", "t", n_components=2, **options), threshold=0.95)
    (group,) = data_of(page)["groups"]
    cumulative = expected.eigenvalues.cumsum() / expected.eigenvalues.sum()
    np.testing.assert_allclose([row["v"] for row in group["loadings"]], expected.components[:2].T, rtol=1e-5)
    np.testing.assert_allclose(
        [row["eigenvalue"] for row in group["spectrum"]], expected.eigenvalues, rtol=1e-5
    )
    np.testing.assert_allclose([row["cumulative"] for row in group["spectrum"]], cumulative)
    assert [row["kept"] for row in group["spectrum"]] == [True, True, False, False, False]
    text, deviation = text_of(page), x[:, 2].std(ddof=1)
    assert f"Components for 95% {(cumulative < 0.95).sum() + 1} " in text
    assert f"PC1 {expected.eigenvalues[0]:.5g} {cumulative[0]:.1%} {cumulative[0]:.1%}" in text
    center, scale = x[:, 2].mean() * options.get("center", 1), deviation if options.get("scale") else 1
    assert f"x3 {center + 0:.5g} {scale:.5g} {deviation:.5g}" in text


def test_without_a_source_no_row_is_read(lab, x, report):
    lab.run("UPDATE t SET x1 = NULL WHERE id <= 7")
    model = lab.db.fit(None, "t")
    lab.run("DROP TABLE t")
    page = report(model)
    assert "Rows used 293 Rows dropped 7" in text_of(page)
    assert data_of(page)["groups"][0]["points"] == []
    assert "secret" not in page


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("as_array", [False, True])
def test_the_sample_has_the_oracles_scores(lab, report, as_array, whiten):
    x = oracle.correlated(400, 4)
    lab.table("t", x, as_array=as_array, note=("text", ["secret"] * 400))
    page = report(lab.db.fit("m", "t", whiten=whiten), "t", n_points=100, n_outliers=0)
    points, expected = data_of(page)["groups"][0]["points"], oracle.pca(x)
    rows = np.array(ids(points)) - 1
    scores = expected.scores / (np.sqrt(expected.eigenvalues) if whiten else 1)
    np.testing.assert_allclose([point["v"] for point in points], scores[rows], rtol=1e-5)
    assert len(set(rows)) == 100
    assert 30 < (rows < 200).sum() < 70, "the sample is spread over the table"
    assert "A sample of 100 of 400 rows" in text_of(page)
    assert "secret" not in page


def test_outliers_of_both_kinds_come_from_the_whole_source(lab, x, report):
    model, expected = lab.db.fit("m", "t", n_components=2), oracle.pca(x)
    new = oracle.correlated(3000, 5) - oracle.correlated(3000, 5).mean(axis=0) + x.mean(axis=0)
    new[2900] = x.mean(axis=0) + 100 * expected.components[0]
    new[1500] = x.mean(axis=0) + 500 * expected.components[4]
    new[0, 0] = np.nan
    lab.table("new", new)
    lab.force_parallel()
    page = report(model, "new", n_points=5, n_outliers=2)
    strongest = [point for point in data_of(page)["groups"][0]["points"] if point["strong"]]
    assert ids(strongest) == [1501, 2901]
    assert strongest[0]["error"] == pytest.approx(500**2)
    assert strongest[1]["t2"] == pytest.approx(100**2 / expected.eigenvalues[0], rel=1e-5)
    model.apply("new", "judged", diagnostics=True)
    assert f"Beyond a limit: {lab.value('SELECT count(*) FROM judged WHERE is_outlier')} of 2,999" in text_of(
        page
    )


def test_a_model_without_center_orders_outliers_by_t2(lab, x, report):
    page = report(lab.db.fit("m", "t", center=False, n_components=2), "t", n_outliers=3)
    expected = oracle.pca(x, center=False)
    t2 = (expected.scores[:, :2] ** 2 / expected.eigenvalues[:2]).sum(axis=1)
    assert ids(data_of(page)["groups"][0]["points"][-3:]) == (np.argsort(-t2)[:3] + 1).tolist()
    assert "no control limits" in text_of(page)


def test_each_group_has_its_own_rows(lab, report):
    x, keys = oracle.correlated(240, 3), ["a", "b", None] * 80
    x[1::3] *= [100, 1, 1]
    lab.table("t", x, g=("text", keys))
    model = lab.db.fit("m", "t", group_by="g", variance=0.99)
    lab.run(
        "CREATE VIEW v AS SELECT * FROM t WHERE g IS DISTINCT FROM 'a' UNION ALL SELECT 999, 1, 2, 3, 'new'"
    )
    page = report(model, "v", n_points=20, n_outliers=0)
    assert "240 used, 0 dropped" in text_of(page)
    for key, group in zip(model.group_keys, data_of(page)["groups"], strict=True):
        first, k = keys.index(key["g"]), len(group["axes"])
        assert (k, len(group["points"])) == {"a": (3, 0), "b": (1, 20), None: (3, 20)}[key["g"]]
        for row, point in zip(ids(group["points"]), group["points"], strict=True):
            assert (row - 1) % 3 == first
            assert point["v"] == pytest.approx(oracle.pca(x[first::3]).scores[(row - 1) // 3, :k], rel=1e-5)
    (alone,) = data_of(report(model.group(g="b"), "t"))["groups"]
    assert sorted(ids(alone["points"])) == list(range(2, 241, 3))


def test_it_works_in_a_read_only_transaction(lab, x, report):
    model = lab.db.fit("m", "t", group_by="kind")
    with lab.connection.transaction():
        lab.run("SET TRANSACTION READ ONLY")
        assert "100 rows of" in text_of(report(model, "t", color="kind"))
        assert lab.value("SELECT pg_current_xact_id_if_assigned()") is None
        assert lab.value("SHOW search_path") == lab.schema


def test_a_connections_settings_change_nothing(lab, x, report):
    lab.run("CREATE VIEW v AS SELECT *, timestamp '2024-01-01' + id * interval '1 day' AS at FROM t")
    model, source = lab.db.fit("it's a\\b", "v", group_by="kind"), f"{lab.schema}.v"
    usual = data_of(report(model, source, color="at", keep=["x1"]))
    assert usual["groups"][0]["points"][0]["color"] > 1e12
    lab.run(SETTINGS)
    assert data_of(report(model, source, color="at", keep=["x1"])) == usual


def test_a_select_is_a_source(lab, x, report):
    table = sa.table("t", *map(sa.column, lab.columns("t")))
    page = report(lab.db.fit("m", "t"), sa.select(table).where(table.c.id <= 4))
    assert sorted(ids(data_of(page)["groups"][0]["points"])) == [1, 2, 3, 4]


def test_rows_with_no_key_are_told_by_their_features(lab, report):
    lab.run("CREATE TABLE t AS SELECT * FROM (VALUES (1, 2), (2, 5), (4, 3)) AS v(a, b)")
    points = data_of(report(lab.db.fit("m", "t"), "t"))["groups"][0]["points"]
    assert sorted(point["labels"] for point in points) == [["1", "2"], ["2", "5"], ["4", "3"]]


@pytest.mark.parametrize(
    ("column", "colors"),
    [
        ("id % 3", {"0", "1", "2"}),
        ("nullif(id % 2 = 0, true)", {"false", "NULL"}),
        ("CASE WHEN id > 1 THEN id % 10 ELSE 'NaN'::float8 END", {*range(10), None}),
        (
            "CASE WHEN id > 1 THEN date '1970-01-01' + id % 9 ELSE 'infinity' END",
            {*range(0, 9 * 86_400_000, 86_400_000), None},
        ),
        ("CASE WHEN id <= 20 THEN 'rare ' || id ELSE chr(97 + id % 7) END", {*"abcdefg", "20 others"}),
    ],
)
def test_colours(lab, x, report, column, colors):
    lab.run(f"CREATE VIEW v AS SELECT *, {column} AS shade FROM t")
    points = data_of(report(lab.db.fit("m", "t"), "v", color="shade"))["groups"][0]["points"]
    assert {point["color"] for point in points} == colors


def test_a_wide_model_shows_its_leading_features(lab, report):
    x = oracle.correlated(200, 80)
    lab.table("t", x, as_array=True)
    page = report(lab.db.fit("m", "t"), n_components=4, n_features=8)
    rows, components = data_of(page)["groups"][0]["loadings"], oracle.pca(x).components[:4]
    in_heat_map = {row["feature"] for row in rows if row["row"] is not None}
    assert len(in_heat_map) == 8
    assert {f"x[{j + 1}]" for j in np.abs(components).argmax(axis=1)} <= in_heat_map
    longest = np.argsort(-np.hypot(components[1], components[3]))[:10]
    assert {f"x[{j + 1}]" for j in longest} <= {row["feature"] for row in rows}
    assert "the 8 leading features of 80 and the first 4 components of 80" in text_of(page)


def test_a_model_that_knows_only_its_leading_eigenvalues(lab, x, report, tmp_path):
    lab.db.fit("m", "t", n_components=2)
    lab.run(
        "UPDATE madpca._fits SET eigenvalues[3:5] = '{NaN, NaN, NaN}', std_dev = '{NaN, NaN, NaN, NaN, NaN}',"
        " n = 'NaN'"
    )
    model, eigenvalues = lab.db.model("m"), oracle.pca(x).eigenvalues
    page = report(model, "t")
    shares = [row["share"] for row in data_of(page)["groups"][0]["spectrum"]]
    assert shares == pytest.approx(eigenvalues[:2] / eigenvalues.sum(), rel=1e-5)
    assert "Components for 90% more than 2" in text_of(page)
    assert "Rows used unknown" in text_of(page)
    assert "knows 2 of the 5 eigenvalues" in text_of(page)
    assert not re.search(r"\bnan\b", text_of(page) + text_of(model._repr_html_()), re.IGNORECASE)
    assert "90% is not reached" in texts_in(model.plot_cumulative_variance(), tmp_path)


def test_one_feature_with_nearly_all_the_variance_is_pointed_out(lab, report):
    lab.table("t", oracle.correlated(50, 3) * [1, 1000, 1])
    assert "x2 alone has >99.9% of the variance" in text_of(report(lab.db.fit(None, "t")))
    assert "alone has" not in text_of(report(lab.db.fit(None, "t", scale=True)))


def test_the_command(lab, x, tmp_path):
    lab.db.fit("m", "t", group_by="kind")
    path = tmp_path / "r.html"
    options = ["--source", "t", "--color", "kind", "--keep", "id,x1", "--n-points", 9, "--threshold", 0.5]
    printed = lab.shell("report", "m", "--output", path, *options, "--group-key", '{"kind": "secret 1"}')
    assert str(path) in printed
    text = text_of(path.read_text("utf-8"))
    for words in ("kind = secret 1", "Components for 50%", "A sample of 9 of 100 rows", "id x1 kind T²"):
        assert words in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 90}, r"threshold must be in \(0, 1\], not 90"),
        ({"n_features": 0}, "n_features must be a whole number"),
        ({"color": "kind"}, "color needs a source"),
        ({"source": "t", "colour": "kind"}, "there is no option 'colour'"),
        ({"source": "t", "color": "nope"}, r'column "nope" .* does not exist \(color\)'),
        ({"source": "t", "keep": ["nope"]}, r'column "nope" .* does not exist \(keep\)'),
        ({"source": "t", "n_points": 0.5}, "n_points must be a whole number"),
        ({"source": "t", "alpha": 2}, "alpha must be"),
        ({"source": "nope"}, "'nope' does not exist"),
        ({"source": "empty"}, "has no row that the model can score"),
    ],
)
def test_bad_input_leaves_the_old_report(lab, x, tmp_path, options, message):
    lab.run("CREATE TABLE empty (LIKE t)")
    path = tmp_path / "r.html"
    path.write_text("old")
    with pytest.raises(madpca.Error, match=message):
        lab.db.fit("m", "t").report(path, **options)
    assert path.read_text() == "old"


def test_other_refusals(lab, x, report, tmp_path):
    model = lab.db.fit("m", "t", n_components=2)
    for call, message in [
        (lambda: model.report(tmp_path / "r.png"), "a report is HTML"),
        (lambda: model.report(tmp_path / "absent" / "r.html"), "does not exist"),
        (lambda: model.plot_features(1, 3), "y must be from 1 to the model's 2, not 3"),
        (lambda: model.plot_features(2, 2), "must be different"),
        (lambda: lab.db.fit(None, "t", group_by="kind").plot_variances(), "3 groups"),
        (lambda: report(lab.db.fit(None, "t"), "t"), "not stored"),
    ]:
        with pytest.raises(madpca.InputError, match=message):
            call()
    lab.db.fit("m", "t", scale=True, replace=True)
    with pytest.raises(madpca.Error, match="has changed since it was read"):
        report(model, "t")


@pytest.mark.parametrize("k", [1, 3])
def test_charts_save_with_names_as_typed(lab, tmp_path, k):
    x = oracle.correlated(60, 4)
    lab.table("t", x, ODD_NAMES, **{"c.[0]\\": ("text", ["<i>", "toString"] * 30)})
    model, expected = lab.db.fit("m", "t", n_components=k), oracle.pca(x)
    shares = expected.eigenvalues / expected.eigenvalues.sum()
    loadings = {f"{value:.2f}".replace("-", "\N{MINUS SIGN}") for value in expected.components[0]}
    for chart, texts in [
        (model.plot_components(), {*ODD_NAMES, *loadings}),
        (model.plot_variances(), {f"{share:.1%}" for share in shares}),
        (model.plot_cumulative_variance(0.6), {f"{(shares.cumsum() < 0.6).sum() + 1} components reach 60%"}),
        (model.plot_features(k), {*ODD_NAMES, f"PC{k} ({shares[k - 1]:.1%})"}),
        (model.plot_scores("t", color="c.[0]\\"), {"c.[0]\\", "<i>", "toString"}),
    ]:
        assert texts <= set(texts_in(chart, tmp_path))
        assert chart.to_dict(validate=True)["layer"]
    chart.save(tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_a_notebook_shows_tables_and_no_script(lab):
    x = oracle.correlated(90, 4)
    lab.table("t", x, ODD_NAMES, g=("integer", list(range(30)) * 3))
    shown = lab.db.fit("<m>", "t", exclude="g")._repr_html_()
    assert "script>" not in shown
    assert text_of(shown).startswith("<m> : PCA of")
    for name, loading in zip(ODD_NAMES, oracle.pca(x).components[0], strict=True):
        assert f"{name} {loading:.3f}" in text_of(shown)
    assert "The first 20 of 30 groups" in text_of(lab.db.fit(None, "t", group_by="g")._repr_html_())


def test_the_plotting_libraries_load_only_when_used(lab, x):
    lab.db.fit("m", "t")
    program = (
        "import sys, madpca, madpca.cli\n"
        "madpca.cli.app(['show', 'm', '--dsn', sys.argv[1], '--schema', sys.argv[2]])\n"
        "madpca.connect(*sys.argv[1:]).model('m')._repr_html_()\n"
        "assert not {'altair', 'vl_convert'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, lab.dsn, SCHEMA], check=True, capture_output=True)
