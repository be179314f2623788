# shellcheck shell=bash
# Sourced by scripts/package and .ci/run.

# Makes cargo link against glibc 2.28, so that what it builds runs on any later one. That glibc is
# fetched once, from conda-forge into .deps/.
link_portably() {
    local root deps machine platform
    root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
    deps=$root/.deps machine=$(uname -m)
    platform=linux-${machine/x86_64/64}
    if [[ ! -e $deps/sysroot ]]; then
        command -v micromamba >/dev/null || return
        echo "Fetching glibc 2.28 from conda-forge into $deps." >&2
        rm -rf "$deps/glibc"
        micromamba create --yes --quiet --root-prefix "$deps/micromamba" --prefix "$deps/glibc" \
            --override-channels --channel conda-forge "sysroot_$platform=2.28" >&2 || return
        ln -sfn "glibc/$machine-conda-linux-gnu/sysroot" "$deps/sysroot"
    fi
    export "CARGO_TARGET_${machine^^}_UNKNOWN_LINUX_GNU_LINKER=$root/scripts/portable-cc"
}
