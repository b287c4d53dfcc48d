# SPDX-License-Identifier: BSD-3-Clause
# What the shell scripts in this folder share. They source it.
# shellcheck shell=bash

source_dir=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
build_dir=$(realpath -m "${XHD_BUILD:-$source_dir/build}")
# shellcheck disable=SC2034  # for the scripts
cache_dir=$(realpath -m "${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/xhd")
# shellcheck disable=SC2034
bench=$build_dir/tools/xhd-bench
plugin_path=$build_dir/.libs:SYSTEM_DEFAULT
# shellcheck disable=SC2034
select_xhd=(--mca opal_mca_base_component_path "$plugin_path" --mca coll xhd)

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

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Joins words into one command line for sh.
quote() {
    echo "${@@Q}"
}

# Runs a command in the build folder and shows its output only if it fails.
build_step() {
    local title=$1 log=$build_dir/last-step.log
    shift
    echo "$title"
    if ! (cd "$build_dir" && "$@") >"$log" 2>&1; then
        tail -n 40 "$log" >&2
        die "'$*' failed; its whole output is in $log"
    fi
}

configure() {
    if (($# == 0)) && [[ -x config.status ]]; then
        eval "set -- $(./config.status --config)"
    fi
    # A relative path keeps the build valid when the tree moves.
    "$(realpath --relative-to=. "$source_dir")/configure" "$@"
}

# Argument: the make targets in one word.
make_xhd() {
    local targets
    read -ra targets <<<"$1"
    MAKEFLAGS=${MAKEFLAGS:--j$(nproc)} build_step "Building in $build_dir" make "${targets[@]}"
}

# Arguments: the make targets in one word, then options of configure. Without options, an earlier
# build's are kept.
build_xhd() {
    local wanted=$1
    shift
    mkdir -p "$build_dir"
    # A release's tarball brings its configure, and its user may have no autotools.
    [[ -x $source_dir/configure && ! -e $source_dir/.git ]] ||
        build_step "Generating configure" "$source_dir/autogen.sh"
    build_step "Configuring" configure "$@"
    sed -n '/^xhd [0-9]/,$p' "$build_dir/last-step.log"
    make_xhd "$wanted"
}
