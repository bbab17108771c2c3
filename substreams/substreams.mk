.PHONY: packages packages-check packages-wasm

pack = go run ./substreams/internal/pack substreams/target/wasm32-unknown-unknown/release

packages-wasm:
	substreams/cargo.sh build --release --locked

packages: packages-wasm ## Rebuild the embedded Substreams packages from their Rust
	$(pack) substreams

packages-check: packages-wasm ## Lint the Rust, and fail if the embedded packages are stale
	substreams/cargo.sh fmt --check
	substreams/cargo.sh clippy --release --locked -- --deny warnings
	fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(pack) "$$fresh" && \
	cmp "$$fresh/pools.spkg" substreams/pools.spkg && cmp "$$fresh/pool-state.wasm" substreams/pool-state.wasm || \
	{ echo 'the embedded packages are stale: run make packages' >&2; exit 1; }
