"""Principal component analysis inside PostgreSQL.

    db = madpca.connect("postgresql:///shop")
    db.install()
    model = db.fit("iris", "flowers", scale=True, n_components=2)
    model.apply("new_flowers", "flower_scores")

See `Database` and `Model` for the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from madpca.api.database import Database, Installation, connect, embedded
    from madpca.api.model import Model
    from madpca.errors import AlreadyExistsError, Error, InputError, InstallationError, NotFoundError
    from madpca.interop.scores import Scores
    from madpca.results import Moments, Rows

__all__ = [
    "AlreadyExistsError",
    "Database",
    "Error",
    "InputError",
    "Installation",
    "InstallationError",
    "Model",
    "Moments",
    "NotFoundError",
    "Rows",
    "Scores",
    "connect",
    "embedded",
]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `madpca --help` need not load NumPy and psycopg.
    if name == "__version__":
        return import_module("madpca.db.packaged_sql").VERSION
    if name not in __all__:
        raise AttributeError(f"module 'madpca' has no attribute {name!r}")
    module = "errors" if name.endswith("Error") else "interop.scores" if name == "Scores" else "api.database"
    return getattr(import_module(f"madpca.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
