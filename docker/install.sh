#!/bin/sh
# Install the project, at the pinned releases, into a new virtual environment. Run from its root.
# The Docker and Apptainer images are both made by this.
set -eu
prefix=${1:?usage: install.sh FOLDER}

# A variable, unlike the flag, also pins the build backend.
export PIP_CONSTRAINT="$PWD/docker/constraints.txt"
python -m venv "$prefix"
if [ -n "${TORCH_INDEX:-}" ]; then
  "$prefix/bin/pip" install --quiet --no-deps --index-url "$TORCH_INDEX" torch
fi
"$prefix/bin/pip" install --quiet .
