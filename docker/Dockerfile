# Any image that builds on Debian's postgres:17.
ARG BASE=postgres:17-trixie
FROM $BASE AS tools

# Citus's image names a package source of its own, which fails to update for some releases of Debian.
RUN rm -f /etc/apt/sources.list.d/citusdata_community.list \
    && apt-get update \
    && apt-get install --yes --no-install-recommends \
        libopenblas0-pthread \
        postgresql-17-pgvector \
        postgresql-plpython3-17 \
        python3-numpy \
        python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /usr/src/madpca/
COPY madpca /usr/src/madpca/madpca
COPY migrations /usr/src/madpca/migrations
COPY sql /usr/src/madpca/sql

# The environment stays off PATH, where PL/Python would take it for its own.
RUN python3 -m venv /opt/madpca \
    && /opt/madpca/bin/pip install --no-cache-dir /usr/src/madpca \
    && ln -s /opt/madpca/bin/madpca /usr/local/bin/

FROM tools
COPY docker/first-start.sh /docker-entrypoint-initdb.d/
