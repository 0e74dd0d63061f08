"""The part of a `Database` that opens a session for each call."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from psycopg.errors import Diagnostic

from madpca.db.lenders import Target, link_to
from madpca.db.progress import Progress
from madpca.db.relations import Source, as_relation
from madpca.db.session import Session
from madpca.db.versions import Need, matching_version
from madpca.results import Rows

_PROGRESS_SQLSTATE = "01P99"


class Connector:
    """The packages below `api` take this, and so need not know `Database`."""

    def __init__(
        self, target: Target, schema: str | None, on_notice: Callable[[str], None], progress: bool | None
    ) -> None:
        self._link = link_to(target)
        self._named_schema = schema
        self._on_notice = on_notice
        self._progress = progress
        self._to_close = ExitStack()  # what goes when the connection does

    @contextmanager
    def _bare_session(self, description: str) -> Iterator[Session]:
        progress = Progress(description, self._progress)

        def handle(notice: Diagnostic) -> None:
            message = notice.message_primary or ""
            if notice.sqlstate == _PROGRESS_SQLSTATE:
                progress.advance(float(message))
            elif notice.source_function == "exec_stmt_raise" or notice.severity_nonlocalized == "WARNING":
                self._on_notice(f"{message}\nHINT: {notice.message_hint}" if notice.message_hint else message)

        with self._link.transaction() as connection, progress:
            connection.add_notice_handler(handle)
            try:
                yield Session(self._link, connection, progress)
            finally:
                connection.remove_notice_handler(handle)

    @contextmanager
    def _session(
        self, description: str, *, to_delete: bool = False, need: Need = "reading"
    ) -> Iterator[Session]:
        with self._bare_session(description) as session:
            session.find_schema(self._named_schema, to_delete=to_delete)
            with matching_version(session, need):
                yield session

    @contextmanager
    def _session_on(
        self, source: Source, description: str, *, to_delete: bool = False, need: Need = "reading"
    ) -> Iterator[tuple[Session, str]]:
        """A session, and the name by which it can read the source."""
        with (
            self._session(description, to_delete=to_delete, need=need) as session,
            as_relation(session, source) as name,
        ):
            yield session, name

    def _select(
        self, query: str, *parameters: object, doing: str = "Reading", to_delete: bool = False
    ) -> Rows:
        """A call of one statement."""
        with self._session(doing, to_delete=to_delete) as session:
            return session.table(query, *parameters)

    @property
    def schema(self) -> str:
        """The schema of the installation in use."""
        with self._session("Connecting") as session:
            return session.schema
