"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import signal
import sys
from collections.abc import Callable

from cyclopts import App, Parameter

import madpca
from madpca.cli import files, madlib, models, scores, setup, show, vectors
from madpca.cli.common import with_connection
from madpca.text import printable

app = App(
    name="madpca",
    help="Principal component analysis inside PostgreSQL.",
    help_format="plaintext",
    version=lambda: str(madpca.__version__),
    default_parameter=Parameter(negative=()),
    result_action="return_none",
)
_GROUPS: dict[str, list[Callable[..., None]]] = {
    "Setting up": [
        *(setup.demo, setup.install, setup.uninstall, setup.sql, setup.version),
        *(setup.methods, setup.grant_access, setup.revoke_access, setup.upgrade_outputs),
    ],
    "Models": [
        *(models.fit, models.update, models.refit, models.moments, show.show, show.report),
        *(models.list_, models.drop, models.export_model, models.import_model),
    ],
    "Scores": [scores.apply, scores.inverse, scores.project, scores.explain_outlier],
    "Files": [files.load, files.scores],
    "Embeddings": [vectors.recall, vectors.apply_in_place, vectors.filled_columns, vectors.release_column],
    "MADlib": [
        *(madlib.pca_train, madlib.pca_sparse_train, madlib.pca_project, madlib.pca_sparse_project),
        *(madlib.covariance, madlib.correlation, madlib.matrix_densify, madlib.matrix_sparsify),
        *(madlib.import_madlib, madlib.export_madlib),
    ],
}
for group, commands in _GROUPS.items():
    for position, command in enumerate(commands):
        app.command(with_connection(command), group=group, sort_key=position)
app.command(with_connection(models.drop), name="drop-model", show=False)


def main() -> None:
    # As Ctrl-C does, this cancels the work in the server.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        sys.exit(141)
    except (madpca.Error, OSError) as error:
        sys.exit(f"ERROR: {printable(str(error))}")
