# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root and puts the test programs on PATH.
# server/rigs/src/programs.rs searches the same folders, so that a plain `cargo test` works too.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
cache=${XDG_CACHE_HOME:-$HOME/.cache}/hopwire
PATH=$cache/conda/bin:$PATH:/usr/sbin

# Adds conda-forge packages to the cache folder, which needs no root.
conda_install() {
    local verb=create
    if [[ -d $cache/conda/conda-meta ]]; then verb=install; fi
    echo "Installing $* from conda-forge in $cache/conda" >&2
    micromamba "$verb" --yes --quiet --root-prefix "$cache/mamba" --prefix "$cache/conda" \
        --override-channels --channel conda-forge "$@"
    hash -r
}

has() {
    command -v "$1" >/dev/null
}
