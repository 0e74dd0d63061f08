"""The report in headless Chromium."""

import itertools
import os
import shutil

import numpy as np
import oracle
import psycopg
import pytest
from playwright.sync_api import expect, sync_playwright
from support import Lab

import madpca
from madpca.demo import load_penguins

pytestmark = [pytest.mark.local, pytest.mark.needs("binaries", "chromium")]

DESKTOP, PHONE = 1200, 360
QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]
ODD_NAMES = ["</script><b>x", "[red]a.b", "__proto__", "{{ 1 }}<!--"]
ARROWS = "[data-chart=features]"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--no-first-run", *(f"--disable-{name}" for name in QUIET)],
            chromium_sandbox=os.geteuid() != 0,
        )
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Writes a page of each size, and gives their folder."""
    folder = tmp_path_factory.mktemp("reports")
    with madpca.embedded() as db:
        tables = Lab(db.dsn, "public_tables")
        with tables.connection, psycopg.connect(db.dsn, autocommit=True) as connection:
            load_penguins(connection)
            days = ("date", [f"2024-{1 + i % 12}-01" for i in range(300)])
            tables.table("sixty", oracle.correlated(300, 60), day=days)
            tables.table("wide", oracle.correlated(100, 768), as_array=True)
            tables.table("stores", oracle.correlated(5000, 4), store=("integer", list(range(500)) * 10))
            tables.table("odd", oracle.correlated(9, 4), ODD_NAMES, image=("text", ["<img src=a.png>"] * 9))
            tables.table("flat", np.ones((5, 3)))
        birds = {"exclude": "year", "scale": True}
        for name, source, fit, shown in [
            ("one_feature", "penguins", {"features": "body_mass_g"}, {"color": "sex"}),
            ("one_component", "penguins", {**birds, "n_components": 1}, {"color": "bill_depth_mm"}),
            ("four", "penguins", birds, {"color": "species"}),
            ("sixty", "public_tables.sixty", {"n_components": 5, "whiten": True}, {"color": "day"}),
            ("wide", "public_tables.wide", {"n_components": 12, "method": "client"}, {}),
            ("groups", "public_tables.stores", {"group_by": "store", "variance": 0.8}, {}),
            ("odd", "public_tables.odd", {}, {"color": "image", "keep": ODD_NAMES[:1]}),
            ("no_variance", "public_tables.flat", {}, {}),
        ]:
            db.fit(name, source, **fit).report(folder / f"{name}.html", source, **shown)
    return folder


@pytest.fixture
def visit(browser, reports):
    """Opens a report. The test fails if the page complains, or asks for anything but itself."""
    page, complaints = browser.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))

    def visit(name, width=DESKTOP):
        address = (reports / f"{name}.html").as_uri()
        page.on("request", lambda request: request.url == address or complaints.append(request.url))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(address)
        return settled(page)

    yield visit
    page.close()
    assert complaints == []


def settled(page):
    page.wait_for_selector("main[aria-busy=false]")
    return page


def texts(page, chart):
    return page.locator(f"{chart} svg text").all_text_contents()


def labels(page, chart):
    """The arrows' labels, which are the chart's last layer."""
    return page.locator(f"{chart} .mark-text.role-mark").last.locator("text")


def boxes(locator):
    return locator.evaluate_all("nodes => nodes.map(node => node.getBoundingClientRect().toJSON())")


def point_at(page, mark):
    mark.scroll_into_view_if_needed()
    mark.hover(force=True)
    return page.locator("#vg-tooltip-element.visible")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
@pytest.mark.parametrize(
    "name", ["one_feature", "one_component", "four", "sixty", "wide", "groups", "odd", "no_variance"]
)
def test_every_chart_is_drawn_and_readable(visit, name, width):
    page = visit(name, width)
    charts = page.locator("[data-chart]").all()
    assert len(charts) == 5
    for chart in charts:
        assert chart.locator("svg .role-mark path").count() > 0
        assert "NaN" not in chart.inner_html()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for chart in (ARROWS, "[data-chart=biplot]"):
        found = boxes(labels(page, chart))
        assert len(found) <= 10
        for a, b in itertools.combinations(found, 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            up = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert min(across, up) < 1, "two labels overlap"


def test_arrows_end_at_the_loadings_on_the_axes(visit):
    page = visit("four")
    ticks = page.locator(f"{ARROWS} .role-axis-label").first.locator("text")
    places = [(box["left"] + box["right"]) / 2 for box in boxes(ticks)]
    values = [float(text.replace("\N{MINUS SIGN}", "-")) for text in ticks.all_text_contents()]
    unit = np.polyfit(values, places, 1)[0]
    lines = page.locator(f"{ARROWS} .mark-rule.role-mark").last.locator("line")
    ends = lines.evaluate_all("lines => lines.map(line => [-line.x2.baseVal.value, line.y2.baseVal.value])")
    published = [[-0.400, 0.798], [0.455, 0.597], [0.548, 0.084], [0.576, 0.002]]
    np.testing.assert_allclose(sorted(np.divide(ends, unit).tolist()), published, atol=0.005)


def test_tooltips(visit):
    page = visit("four")
    cell = page.locator("[data-chart=components] .mark-rect path").first
    expect(point_at(page, cell)).to_contain_text("bill_length_mm")
    expect(point_at(page, cell)).to_contain_text("0.4553")
    points = page.locator("[data-chart=biplot] .mark-symbol.role-mark").nth(2).locator("path")
    assert points.count() == 342
    rightmost = points.nth(int(np.argmax([box["right"] for box in boxes(points)])))
    expect(point_at(page, rightmost)).to_contain_text("id:186species:GentooScores3.793, 1.85")


def test_choosing_other_components(visit):
    page = visit("four")
    section, before = page.locator(f"section:has({ARROWS})"), boxes(labels(page, ARROWS))
    section.get_by_label("Up").select_option("PC3")
    assert {"PC1 (68.8%)", "PC3 (9.1%)"} <= set(texts(settled(page), ARROWS))
    assert boxes(labels(page, ARROWS)) != before
    section.get_by_label("Across").select_option("PC3")
    assert {"PC3 (9.1%)", "PC1 (68.8%)"} <= set(texts(settled(page), ARROWS)), "the other axis gives way"
    page.locator("section:has([data-chart=biplot])").get_by_label("Across").select_option("PC4")
    assert "PC4 (2.7%)" in texts(settled(page), "[data-chart=biplot]")


def test_setting_the_threshold(visit):
    page = visit("one_component")
    assert "3 components reach 90%" in texts(page, "[data-chart=cumulative]")
    page.get_by_label("Threshold").fill("60")
    page.keyboard.press("Enter")
    assert "1 component reaches 60%" in texts(settled(page), "[data-chart=cumulative]")


def test_choosing_a_group(visit):
    page, x = visit("groups"), oracle.correlated(5000, 4)
    for store, choose in [
        (499, lambda: page.locator("#group").select_option("store = 499")),
        (7, lambda: page.locator(".groups").get_by_text("store = 7", exact=True).click()),
    ]:
        choose()
        eigenvalues = oracle.pca(x[store::500]).eigenvalues
        assert f"{eigenvalues[0]:.5g}" in settled(page).locator("main .variance").inner_text()
        assert f"{eigenvalues[0] / eigenvalues.sum():.1%}" in texts(page, "[data-chart=variances]")
        assert int(page.locator(".outliers td").first.inner_text()) % 500 == (store + 1) % 500
    assert page.locator("#group").input_value() == "store = 7"


def test_names_stay_text(visit):
    page = visit("odd")
    assert page.locator(".features tbody th").all_inner_texts() == ODD_NAMES
    assert set(ODD_NAMES) <= set(texts(page, "[data-chart=components]"))
    assert set(labels(page, ARROWS).all_text_contents()) == set(ODD_NAMES)
    tip = point_at(
        page, page.locator("[data-chart=biplot] .mark-symbol.role-mark").nth(2).locator("path").last
    )
    expect(tip).to_contain_text("</script><b>x:")
    expect(tip).to_contain_text("image:<img src=a.png>")
    assert page.locator("b, img").count() == 0
