//! Cuts each block down to what Weir's `pkg/poolstate` reads.
//!
//! These modules only select. The numbered rules that they follow are written
//! out in `api/proto/weir/poolstate/v1/input.proto`.

// The handler macro exports functions that take the host's raw pointers, and each input is an argument.
#![allow(clippy::not_unsafe_ptr_arg_deref, clippy::too_many_arguments)]

mod digest;
mod input;
mod state;
mod uniswap;

use input::{Block, Call, Pool};
use substreams::store::{StoreGet, StoreGetProto};
use uniswap::Uniswap;

#[substreams::handlers::map]
fn map_state_input(
    params: String,
    block: Block<Call>,
    v2: StoreGetProto<Pool>,
    v3: StoreGetProto<Pool>,
    v4_0: StoreGetProto<Pool>,
    v4_1: StoreGetProto<Pool>,
    v4_2: StoreGetProto<Pool>,
    v4_3: StoreGetProto<Pool>,
) -> Block<Call> {
    state::cut(block, Uniswap::new(&params, vec![v2, v3], vec![v4_0, v4_1, v4_2, v4_3]))
}

#[substreams::handlers::map]
fn map_digest_input(params: String, block: Block<()>, v2: StoreGetProto<Pool>, v3: StoreGetProto<Pool>) -> Block<()> {
    digest::cut(block, Uniswap::new(&params, vec![v2, v3], Vec::new()))
}
