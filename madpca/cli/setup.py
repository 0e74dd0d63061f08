"""Commands that set madpca up."""

import os
from typing import Annotated

from cyclopts import Parameter

import madpca
from madpca.cli.common import Connection, Database, print_table, say

Extensions = Annotated[bool, Parameter(negative="--no-extensions")]
Role = Annotated[str, Parameter(help="The role's name, without quotes.")]


def demo(*, psql: bool = False) -> None:
    """Fit the Palmer penguins in a private, temporary PostgreSQL.

    Args:
        psql: Then open psql there.
    """
    from madpca.demo import run

    run(psql=psql)


def install(
    *, plpython: bool = False, extensions: Extensions = True, connection: Connection = Connection()
) -> None:
    """Install or upgrade madpca in a database.

    Args:
        plpython: Also create PL/Python, for the fastest method. Needs a superuser.
        extensions: Create the extension cube, if this role may.
    """
    with madpca.connect(connection.dsn, connection.schema, on_notice=say) as db:
        db.install(plpython=plpython, extensions=extensions)


def uninstall(db: Database, *, force: bool = False) -> None:
    """Remove madpca from its schema.

    Args:
        force: Delete the stored models too.
    """
    db.uninstall(force=force)
    say("Uninstalled madpca.")


def sql(
    *, plpython: bool = False, extensions: Extensions = True, connection: Connection = Connection()
) -> None:
    """Print the install script, for psql or a migration tool. It does not connect.

    Args:
        plpython: The script also creates PL/Python.
        extensions: The script creates the extension cube, if the role may.
    """
    from madpca.db.packaged_sql import install_script

    schema = connection.schema or os.environ.get("MADPCA_SCHEMA") or None
    print(install_script(schema, extensions=extensions, plpython=plpython), end="")


def version(db: Database) -> None:
    """Print the version that is installed in the database."""
    say(db.version())


def upgrade_outputs(db: Database) -> None:
    """Convert your views and filled columns that version 0.1.0 made, if install could not."""
    print_table(db.upgrade_outputs())


def methods(db: Database) -> None:
    """List the ways to compute moments in this server, and how to get the missing ones."""
    print_table(db.methods())


def grant_access(db: Database, role: Role, /, *, write: bool = False) -> None:
    """Let a role read and apply every model of the schema.

    Args:
        write: It may also fit, update and drop them.
    """
    db.grant_access(role, write=write)
    say(f"{role} can now {'read and write' if write else 'read'} the models.")


def revoke_access(db: Database, role: Role, /) -> None:
    """Take back all that grant-access gave a role."""
    db.revoke_access(role)
    say(f"Revoked the access of {role}.")
