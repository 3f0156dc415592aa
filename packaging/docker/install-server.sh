#!/bin/sh
# Installs the server into an environment of its own: install-server.sh DIRECTORY SOURCE
# SOURCE is whatever pip takes: a wheel, a checkout, or a git URL.
set -eu

"${PYTHON:-python3}" -m venv "$1"
"$1/bin/pip" install --quiet --disable-pip-version-check \
    --constraint "$(dirname "$0")/../../requirements.lock" "$2"
