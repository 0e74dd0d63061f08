"""Which clients work with which schemas."""

import json
from typing import Literal

from madpca import script
from madpca.errors import InstallationError
from madpca.script import Build
from madpca.session import Session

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


def check_version(session: Session, need: Need) -> None:
    """Waits for an upgrade that is under way, and keeps the next one waiting until the transaction ends."""
    session.rows("SELECT " + script.AWAIT_UPGRADE.replace("@extschema@", "@"))
    schema, client = installed_build(session), script.build()
    can_read = schema.reading_interface == client.reading_interface
    if schema.checksum == client.checksum or (need == "reading" and can_read):
        return
    if schema.rank > client.rank:
        relation, advice = "a newer", f"Upgrade the Python package madpca to {schema.version}."
    else:
        relation = "an older" if schema.rank < client.rank else "another"
        advice = 'Run "madpca install" with this client; it keeps the models.'
    raise InstallationError(
        f'schema "{session.schema}" has {relation} build of madpca ({schema}) than this client ({client})',
        advice + (" Until then, this client can read and apply models." if can_read else ""),
    )
