#!/bin/bash
# The postgres image runs this once, when it has made a new data folder.
set -euo pipefail

psql --command 'CREATE EXTENSION cube' --command 'CREATE EXTENSION vector' --set ON_ERROR_STOP=1
madpca install --plpython
/opt/madpca/bin/python - <<'PYTHON'
import psycopg
from madpca.demo import load_penguins

with psycopg.connect() as connection:
    load_penguins(connection)
PYTHON
