"""The server that the tests run against."""

import os
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager

from docker.client import DockerClient
from docker.errors import DockerException
from testcontainers.community.postgres import PostgresContainer

from madpca.server import temporary_server

DEFAULT_IMAGE = "pgvector/pgvector:pg17"


@contextmanager
def server_dsn() -> Iterator[str]:
    """MADPCA_TEST_DSN if set, else a container if Docker answers, else the embedded server."""
    if dsn := os.environ.get("MADPCA_TEST_DSN"):
        yield dsn
    elif _docker_answers():
        image = os.environ.get("MADPCA_TEST_IMAGE", DEFAULT_IMAGE)
        # Parallel queries can outgrow Docker's default 64 MB of shared memory.
        container = PostgresContainer(image, password=secrets.token_hex(), driver=None, shm_size="1g")
        with container.with_command("postgres -c fsync=off"):
            yield container.get_connection_url()
    else:
        with temporary_server() as server:
            yield server.dsn


def _docker_answers() -> bool:
    try:
        with closing(DockerClient.from_env(timeout=10)) as client:
            return client.ping()
    except DockerException:
        return False
