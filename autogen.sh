#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Generates ./configure in a git checkout.
set -eu

for tool in autoconf automake libtoolize pkg-config; do
    if ! command -v "$tool" >/dev/null; then
        echo "autogen.sh: $tool is missing: install autoconf, automake, libtool and pkg-config" >&2
        exit 1
    fi
done
cd "$(dirname "$0")"
"${AUTORECONF:-autoreconf}" --install
