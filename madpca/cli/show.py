"""The command that shows a model."""

from madpca.cli.common import DEFAULT_CONNECTION, Connection, print_table


def show(model: str, /, *, connection: Connection = DEFAULT_CONNECTION) -> None:
    """Print a model's variance and loadings.

    Args:
        model: A stored model.
    """
    with connection.open() as db:
        found = db.model(model)
        print_table(found.variance(), "Variance")
        print_table(found.loadings(), "Loadings")
