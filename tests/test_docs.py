"""Runs every example of the manual, page by page, in a new database that holds the penguins."""

import os
import re
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

import madpca
from madpca.demo import load_penguins

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(
    r"(?<!<!-- not run -->\n)^```(sql|python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S
)


def with_needs(page):
    needs = re.findall(r"<!-- needs: (\w+) -->", page.read_text())
    return pytest.param(page, marks=pytest.mark.needs("createdb", *needs), id=page.name)


def assert_shown(rows, shown):
    """The page shows the rows as psql does: a header, a rule, then the cells between bars."""
    cells = [[cell.strip() for cell in line.split("|")] for line in shown.splitlines()[2:] if "|" in line]
    assert cells == rows


@pytest.mark.parametrize("page", [with_needs(page) for page in PAGES if EXAMPLE.search(page.read_text())])
def test_examples(page, empty_dsn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATABASE_URL", empty_dsn)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    variables = {}
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        if "<!-- needs: vector -->" in page.read_text():
            connection.execute("CREATE EXTENSION vector")
        madpca.connect(connection).install()
        load_penguins(connection)
        for language, code, shown in EXAMPLE.findall(page.read_text()):
            if language == "python":
                exec(compile(code, page.name, "exec"), variables)
            elif language == "sh":
                subprocess.run(["sh", "-ec", code], check=True)
            else:
                for statement in filter(str.strip, re.split(r";\s*?(?:--.*)?\n(?=\S|\Z|\n)", code)):
                    result = connection.execute(statement).pgresult
                if shown:
                    cells = [
                        [result.get_value(i, j) or b"" for j in range(result.nfields)]
                        for i in range(result.ntuples)
                    ]
                    assert_shown([[cell.decode() for cell in row] for row in cells], shown)
    for value in variables.values():
        if isinstance(value, madpca.Database):
            value.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_architecture_names_only_what_exists():
    page = (ROOT / "docs/architecture.md").read_text()
    source = "".join(
        path.read_text() for folder in ("sql", "migrations") for path in (ROOT / folder).rglob("*.sql")
    )
    names, paths = re.findall(r"`(_\w+)`", page), re.findall(r"`((?:sql|madpca|tests)/[a-z_/.]*)`", page)
    assert len(names) > 20
    assert [name for name in names if not re.search(rf"\.{name}\b", source)] == []
    assert [path for path in paths if not (ROOT / path).exists()] == []
