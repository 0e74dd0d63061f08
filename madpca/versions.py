"""Which clients work with which schemas."""

from typing import Literal

from madpca import script
from madpca.errors import InstallationError
from madpca.session import Session

# "reading" is what reads or applies a stored model. "fitting" drives the private steps of the SQL.
Need = Literal["reading", "fitting"]


def check_version(session: Session, need: Need) -> None:
    checksum, version = session.row("SELECT @._checksum(), @.version()")
    if checksum != script.checksum():
        raise InstallationError(
            f'schema "{session.schema}" has another build of madpca ({version})'
            f" than this client ({script.VERSION})",
            'Run "madpca install" with the newer of the two; it keeps the models.',
        )
