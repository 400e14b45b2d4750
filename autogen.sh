#!/bin/sh
# Makes the configure script. Run it again after adding or removing a source file.
set -eu
cd "$(dirname "$0")"
for need in python3:python3 autoconf:autoconf automake:automake libtoolize:libtool pkg-config:pkg-config; do
    if ! command -v "${need%:*}" >/dev/null; then
        echo "autogen.sh: ${need%:*} is missing; install the package ${need#*:}" >&2
        exit 1
    fi
done
mkdir -p config/aux
python3 -B config/find_sources.py
autoreconf --install
