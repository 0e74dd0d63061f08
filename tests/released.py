"""Version 0.1.0, from its dump, which holds its functions as well as its models and views."""

import gzip
from pathlib import Path

DUMP = Path(__file__).parent / "dumps/0002_vector_weights.sql.gz"


def restore(connection):
    """As the connection's role, which then owns the installation, the table `rows` and the outputs."""
    connection.execute(gzip.decompress(DUMP.read_bytes()))
    connection.execute("RESET ALL")
