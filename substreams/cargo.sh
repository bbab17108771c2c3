#!/usr/bin/env bash
# Runs cargo in this folder with the pinned toolchain, which it installs from
# conda-forge on first use. The wasm holds no path of the machine that built it,
# so that every checkout builds the same bytes, and with them the same module hashes.
set -euo pipefail

version=1.96.0
cache=${XDG_CACHE_HOME:-$HOME/.cache}/weir
toolchain=$cache/rust-$version

if [[ ! -e $toolchain/installed ]]; then
	if ! command -v micromamba >/dev/null; then
		echo "building the Substreams packages needs micromamba, to install Rust $version" >&2
		exit 1
	fi
	rm -rf "$toolchain"
	micromamba create --yes --quiet --prefix "$toolchain" --override-channels --channel conda-forge \
		"rust=$version" "rust-std-wasm32-unknown-unknown=$version" >&2
	touch "$toolchain/installed"
fi

cd "$(dirname "$0")"
export PATH=$toolchain/bin:$PATH
# A home of its own, since cargo prefers the subcommands and the config of the user's.
export CARGO_HOME=$cache/cargo
export CARGO_BUILD_TARGET=wasm32-unknown-unknown CARGO_TARGET_DIR=$PWD/target

cargo fetch --locked --quiet
flags=()
for sources in "$CARGO_HOME"/registry/src/*; do
	flags+=("--remap-path-prefix=$sources=crates")
done
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") exec cargo "$@"
