#!/bin/bash
# Joins the compose file's three Citus nodes, and installs madpca on them all. It can be run again.
set -euo pipefail

psql --set ON_ERROR_STOP=1 <<'SQL'
SELECT citus_set_coordinator_host('127.0.0.1', 5610);
SELECT citus_add_node('127.0.0.1', 5611);
SELECT citus_add_node('127.0.0.1', 5612);
SQL
madpca install --plpython
