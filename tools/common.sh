# SPDX-License-Identifier: BSD-3-Clause
# What the shell scripts in this folder share. They source it.
# shellcheck shell=bash

source_dir=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
build_dir=$(realpath -m "${XHD_BUILD:-$source_dir/build}")
# shellcheck disable=SC2034  # for the scripts
bench=$build_dir/tools/xhd-bench
plugin_path=$build_dir/.libs:SYSTEM_DEFAULT
# shellcheck disable=SC2034
select_xhd=(--mca mca_base_component_path "$plugin_path" --mca coll xhd)

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

complain() {
    echo "${0##*/}: $*" >&2
}

die() {
    complain "$@"
    exit 1
}

die_of_usage() {
    complain "$* (see --help)"
    exit 2
}

# Prints the comment that follows the running script's licence line.
print_help() {
    sed -n '3,/^[^#]/s/^# \{0,1\}//p' "$0"
}

# Joins words into one command line for sh.
quote() {
    echo "${@@Q}"
}
