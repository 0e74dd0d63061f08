# shellcheck shell=bash
# Sourced by each suite: $scratch is a folder that lasts as long as the suite.

scratch=$(mktemp -d /tmp/madpca_ci.XXXXXX)
chmod 755 "$scratch" # The embedded server runs as "nobody".
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM # With a trap, bash lets the running command finish before the folder goes.

# conda_environment PREFIX PACKAGE...
conda_environment() {
    # The suites start together, and would download into one package cache at once.
    flock .ci/scratch.sh micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}
