"""Which clients work with which schemas."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from psycopg import errors

from madpca.db import packaged_sql
from madpca.db.packaged_sql import Build
from madpca.db.session import Session
from madpca.errors import InstallationError

# "reading" is what reads or applies a stored model. "fitting" drives the private steps of the SQL.
Need = Literal["reading", "fitting"]

# It did not record its build.
_FIRST_RELEASE = Build(version="0.1.0", revision=1, reading_interface=1, checksum="")


def installed_build(session: Session) -> Build:
    """Read from the catalogs, since a superuser must not run what the installation's owner can edit."""
    recorded = session.value(
        "SELECT pg_catalog.obj_description(pg_catalog.to_regclass("
        "pg_catalog.format('%I._madpca_installation', $1::pg_catalog.text)), 'pg_class')",
        session.schema,
    )
    if recorded is None:
        return _FIRST_RELEASE
    try:
        facts = json.loads(recorded)
        return Build(facts["version"], facts["revision"], facts["reading_interface"], facts["checksum"])
    except (ValueError, LookupError, TypeError):
        raise InstallationError(
            f'the comment on the table _madpca_installation in schema "{session.schema}" is not madpca\'s',
            'Remove it, and run "madpca install".',
        ) from None


@contextmanager
def matching_version(session: Session, need: Need) -> Iterator[None]:
    """Waits for an upgrade that is under way, and keeps the next one waiting until the transaction ends."""
    session.rows("SELECT " + packaged_sql.AWAIT_UPGRADE.format(schema="@"))
    schema, client = installed_build(session), packaged_sql.build()
    if schema.checksum == client.checksum:
        yield
    elif need == "reading" and schema.reading_interface == client.reading_interface:
        try:
            yield
        except (errors.UndefinedFunction, errors.UndefinedColumn, errors.UndefinedObject) as error:
            # An error with a context comes from inside a function, and so is about the user's input.
            if error.diag.context:
                raise
            raise _mismatch(session.schema, schema, client) from error
    else:
        raise _mismatch(session.schema, schema, client)


def _mismatch(name: str, schema: Build, client: Build) -> InstallationError:
    if schema.rank > client.rank:
        relation, advice = "a newer", "Upgrade the Python package madpca to the schema's version."
    else:
        relation = "an older" if schema.rank < client.rank else "another"
        advice = 'Run "madpca install" with this client; it keeps the models.'
    return InstallationError(
        f'schema "{name}" has {relation} build of madpca ({schema}) than this client ({client})', advice
    )
