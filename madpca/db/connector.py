"""The part of a `Database` that opens a session for each call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from madpca.db.connection import Link
from madpca.db.progress import Progress
from madpca.db.session import Session, open_session
from madpca.db.versions import Need, matching_version
from madpca.results import Rows


class Connector:
    def __init__(
        self, link: Link, schema: str | None, on_notice: Callable[[str], None], progress: bool | None
    ) -> None:
        self._link = link
        self._named_schema = schema
        self._on_notice = on_notice
        self._progress = progress

    @contextmanager
    def _bare_session(self, description: str) -> Iterator[Session]:
        with open_session(self._link, self._on_notice, Progress(description, self._progress)) as session:
            yield session

    @contextmanager
    def _session(
        self, description: str, *, to_delete: bool = False, need: Need = "reading"
    ) -> Iterator[Session]:
        with self._bare_session(description) as session:
            session.find_schema(self._named_schema, to_delete=to_delete)
            with matching_version(session, need):
                yield session

    def _select(self, query: str, *parameters: object) -> Rows:
        with self._session("Reading") as session:
            rows = session.rows(query, *parameters)
            return Rows(session.column_names, rows)

    @property
    def schema(self) -> str:
        """The schema of the installation in use."""
        with self._session("Connecting") as session:
            return session.schema
