"""Calls go one way: down the order of sql/order.txt, and down the layers of the package."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
SQL_FOLDERS = (ROOT / "sql/order.txt").read_text().split()
DEFINITION = r"CREATE (?:OR REPLACE )?(?:FUNCTION|PROCEDURE|AGGREGATE|TYPE|VIEW) madpca\.(\w+)"


def sql_texts():
    return {
        path: re.sub(r"(?m)^\s*--.*$", "", path.read_text())
        for folder in SQL_FOLDERS
        for path in (ROOT / "sql" / folder).rglob("*.sql")
    }


def calls_against_the_order(texts):
    def rank(path):
        return SQL_FOLDERS.index(path.relative_to(ROOT / "sql").parts[0])

    homes = {name: path for path, text in texts.items() for name in re.findall(DEFINITION, text)}
    return {
        f"{path.relative_to(ROOT)} uses {name} of {homes[name].relative_to(ROOT)}"
        for path, text in texts.items()
        for name in re.findall(r"madpca\.(\w+)", text)
        if name in homes and rank(homes[name]) > rank(path)
    }


def test_sql_calls_go_one_way():
    assert sorted(calls_against_the_order(sql_texts())) == []
