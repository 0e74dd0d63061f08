"""Install and uninstall. A superuser may be doing it, so no function of the schema is called from here."""

from madpca.db import packaged_sql
from madpca.db.session import Session


def install(session: Session, schema: str | None, *, extensions: bool, plpython: bool) -> list[str]:
    """Returns the methods that the server now has, and points the session at the installation."""
    session.run(packaged_sql.install_script(schema, extensions=extensions, plpython=plpython))
    session.schema, methods = session.row(
        "SELECT pg_catalog.current_setting('madpca.installed_in'), pg_catalog.current_setting('madpca.found_methods')"
    )
    return str(methods).split(", ")


def uninstall(session: Session, force: bool) -> None:
    session.run(packaged_sql.uninstall_script(session.schema, force=force))
