"""One call's queries, and how their parameters are sent."""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import RawCursor, postgres, pq, sql
from psycopg.adapt import Dumper
from psycopg.rows import tuple_row
from psycopg.types.json import set_json_loads

from madpca.db import packaged_sql
from madpca.db.connection import Connection, Link
from madpca.db.progress import Progress
from madpca.errors import InputError, InstallationError
from madpca.kernels.spectrum import ARRAY_CELL
from madpca.options import as_list
from madpca.results import Rows

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Opaque:
    """A value of one of madpca's SQL types, in binary, on its way back to the server."""

    data: bytes

    @classmethod
    def array(cls, element_type: int, elements: list[bytes]) -> Opaque:
        header = struct.pack(">iiIii", 1, 0, element_type, len(elements), 1)
        return cls(header + b"".join(struct.pack(">i", len(element)) + element for element in elements))


class _OpaqueDumper(Dumper):
    format = pq.Format.BINARY

    def dump(self, obj: Opaque) -> bytes:
        return obj.data


class _FloatsDumper(Dumper):
    """psycopg's own dumper of lists takes a microsecond per value."""

    format = pq.Format.BINARY
    oid = postgres.types["float8"].array_oid

    def dump(self, obj: Floats) -> bytes:
        cells = np.empty(len(obj), ARRAY_CELL)
        cells["length"], cells["x"] = 8, obj
        return struct.pack(">5i", 1, 0, postgres.types["float8"].oid, len(obj), 1) + cells.tobytes()


def cursor_of(connection: Connection) -> RawCursor[tuple[Any, ...]]:
    """Takes $1 for parameters, so a % in a name is safe; and ignores the connection's own factories."""
    cursor = RawCursor(connection, row_factory=tuple_row)
    cursor.format = pq.Format.BINARY
    cursor.adapters.register_dumper(Opaque, _OpaqueDumper)
    cursor.adapters.register_dumper(np.ndarray, _FloatsDumper)
    set_json_loads(_json_reader(connection.info.encoding), cursor)
    return cursor


@cache  # psycopg makes a class for each function that it is given
def _json_reader(encoding: str) -> Callable[[Any], Any]:
    return partial(_read_json, encoding)


def _read_json(encoding: str, data: bytes) -> Any:
    return json.loads(data.decode(encoding))


def to_json(options: Mapping[str, object]) -> str:
    """Options for the SQL functions, which check them."""

    def plain(name: str, value: Any) -> object:
        if isinstance(value, float) and not np.isfinite(value):
            return str(value)
        if name in ("features", "exclude", "group_by", "keep"):
            return as_list(value)
        return value.item() if isinstance(value, np.generic) else value

    try:
        return json.dumps({name: plain(name, value) for name, value in options.items()}, ensure_ascii=False)
    except TypeError as error:
        raise InputError(f"an option has a value of the wrong type: {error}") from error


class Session:
    """Runs queries in which `@.` stands for madpca's schema."""

    def __init__(self, link: Link, connection: Connection, progress: Progress) -> None:
        self.link = link
        self.connection = connection
        self.progress = progress
        self.schema = ""
        self._cursor = cursor_of(connection)

    def run(self, query: str, *parameters: object) -> RawCursor[tuple[Any, ...]]:
        """Runs the text as it is. Nothing is prepared, since a pooler may change the backend."""
        return self._cursor.execute(
            query.encode(self.connection.info.encoding), parameters or None, prepare=False
        )

    def rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        prefix = sql.Identifier(self.schema).as_string(self.connection) + "." if self.schema else ""
        return self.run(query.replace("@.", prefix), *parameters).fetchall()

    def table(self, query: str, *parameters: object) -> Rows:
        rows = self.rows(query, *parameters)
        return Rows([column.name for column in self._cursor.description or []], rows)

    def value(self, query: str, *parameters: object) -> Any:
        return self.rows(query, *parameters)[0][0]

    def require_utf8(self) -> None:
        """Arrow's text is UTF-8. Only in a SQL_ASCII database does a session have another encoding."""
        if (encoding := self.connection.info.encoding) != "utf-8":
            raise InputError(
                f"data frames need the client encoding UTF8, not {encoding}",
                "Remove client_encoding from the connection's settings.",
            )

    def find_schema(self, named: str | None, *, to_delete: bool) -> None:
        found = [name for (name,) in self.rows(packaged_sql.read_sql("install/find"))]
        if named not in (None, *found) or not found:
            where = "this database" if named is None else f'schema "{named}"'
            raise InstallationError(
                f"madpca is not installed in {where}, or this role may not use it",
                'Run "madpca install", or ask its owner to run grant_access.'
                + (f" It is in: {', '.join(found)}." if found else ""),
            )
        if named is None and len(found) > 1 and (to_delete or found[0] not in ("madlib", "madpca")):
            raise InstallationError(
                f"madpca is installed in several schemas: {', '.join(found)}",
                "Name one with --schema, schema= or MADPCA_SCHEMA.",
            )
        self.schema = named or found[0]
