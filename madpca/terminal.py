"""Tables and messages in the terminal. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence
from numbers import Number

from rich import box
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from madpca.text import cell, printable

console = Console(markup=False, highlight=False, emoji=False)
_UNLIMITED_WIDTH = 1_000_000


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for i, name in enumerate(columns):
        is_numeric = any(isinstance(row[i], Number) for row in rows)
        table.add_column(Text(cell(name)), justify="right" if is_numeric else "left", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(cell(value)) for value in row))
    if title:
        console.print(printable(title), style="bold", soft_wrap=True)
    # A long line is better than a number cut short.
    table.width = Measurement.get(console, console.options.update_width(_UNLIMITED_WIDTH), table).maximum
    console.print(table, crop=False)
