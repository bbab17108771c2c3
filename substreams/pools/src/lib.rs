//! The parent package: the pools of each version of Uniswap, in stores.
//!
//! A provider keys its cache on this crate's wasm, so any change here makes it
//! compute every store again. That is why no code is shared with `pool-state`.

// The handler macro exports functions that take the host's raw pointers.
#![allow(clippy::not_unsafe_ptr_arg_deref)]

mod messages;

use messages::{Block, Log, Pool};
use substreams::hex;
use substreams::store::{StoreNew, StoreSetIfNotExists, StoreSetIfNotExistsProto};

/// Where one version's creation event keeps the pool and its tokens.
struct Creation {
    protocol: i32,
    signature: [u8; 32],
    topics: usize,
    data_size: usize,
    /// The topic of token0. That of token1 follows it.
    token0_topic: usize,
    id: fn(&Log) -> &[u8],
    /// The fee and the tick spacing, each as a word, and the hooks.
    parameters: fn(&Log) -> [&[u8]; 3],
}

/// A provider limits a store's size, so the v4 pools are dealt out by the first byte of their ids.
const V4_STORES: u8 = 4;

const PAIR_CREATED: Creation = Creation {
    protocol: 2,
    signature: hex!("0d3648bd0f6ba80134a33ba9275ac585d9d315f0ad8355cddefde31afa28d0e9"),
    topics: 3,
    data_size: 64,
    token0_topic: 1,
    id: |log| &log.data[12..32],
    parameters: |_| [&[], &[], &[]],
};

const POOL_CREATED: Creation = Creation {
    protocol: 3,
    signature: hex!("783cca1c0412dd0d695e784568c96da2e9c22ff989357a2e8b1d9b2b4e6b7118"),
    topics: 4,
    data_size: 64,
    token0_topic: 1,
    id: |log| &log.data[44..64],
    parameters: |log| [&log.topics[3], &log.data[..32], &[]],
};

const INITIALIZE: Creation = Creation {
    protocol: 4,
    signature: hex!("dd466e674ea557f56295e2d0218a125ea4b4f0f6f3307b95f85e6110838d6438"),
    topics: 4,
    data_size: 160,
    token0_topic: 2,
    id: |log| &log.topics[1],
    parameters: |log| [&log.data[..32], &log.data[32..64], &log.data[76..96]],
};

#[substreams::handlers::store]
fn store_pools_v2(params: String, block: Block, store: StoreSetIfNotExistsProto<Pool>) {
    PAIR_CREATED.record(&params, &block, &store);
}

#[substreams::handlers::store]
fn store_pools_v3(params: String, block: Block, store: StoreSetIfNotExistsProto<Pool>) {
    POOL_CREATED.record(&params, &block, &store);
}

#[substreams::handlers::store]
fn store_pools_v4(params: String, block: Block, store: StoreSetIfNotExistsProto<Pool>) {
    INITIALIZE.record(&params, &block, &store);
}

impl Creation {
    fn record(&self, params: &str, block: &Block, store: &StoreSetIfNotExistsProto<Pool>) {
        let set = |ordinal: u64, pool: Pool| store.set_if_not_exists(ordinal, hex::encode(&pool.id), &pool);
        let start: u64 = param(params, "start").map_or(0, |n| n.parse().expect("start must be a block number"));
        // Some endpoints begin at block 1, and never run a module on block 0.
        if block.number <= start.max(1) {
            for listed in param(params, "pools").into_iter().flat_map(|list| list.split(',')) {
                set(0, self.listed(listed));
            }
        }
        let contract = param(params, "contract").map(unhex);
        let part: Option<u8> = param(params, "part").map(|n| n.parse().expect("part must be a small number"));
        for log in block.logs().filter(|log| Some(&log.address) == contract.as_ref()) {
            if let Some(pool) = self.created(log).filter(|pool| part.is_none_or(|n| pool.id[0] % V4_STORES == n)) {
                set(log.ordinal, pool);
            }
        }
    }

    fn created(&self, log: &Log) -> Option<Pool> {
        let well_formed = log.topics.len() == self.topics
            && log.topics[0] == self.signature
            && log.topics.iter().all(|topic| topic.len() == 32)
            && log.data.len() == self.data_size;
        well_formed.then(|| {
            let tokens = [0, 1].map(|i| &log.topics[self.token0_topic + i][12..]);
            self.pool((self.id)(log), tokens, (self.parameters)(log))
        })
    }

    fn listed(&self, text: &str) -> Pool {
        let parts: Vec<Vec<u8>> = text.split(':').map(unhex).collect();
        match parts.as_slice() {
            [id, token0, token1] => self.pool(id, [token0, token1], [&[], &[], &[]]),
            [id, token0, token1, fee, spacing, hooks] => self.pool(id, [token0, token1], [fee, spacing, hooks]),
            _ => panic!("a listed pool must be id:token0:token1, and then perhaps :fee:tick_spacing:hooks"),
        }
    }

    fn pool(&self, id: &[u8], [token0, token1]: [&[u8]; 2], [fee, spacing, hooks]: [&[u8]; 3]) -> Pool {
        let low_bits = |number: &[u8]| number.iter().fold(0, |n: u32, &byte| n << 8 | u32::from(byte));
        Pool {
            protocol: self.protocol,
            id: id.to_vec(),
            token0: token0.to_vec(),
            token1: token1.to_vec(),
            fee: low_bits(fee),
            tick_spacing: low_bits(spacing) as i32,
            hooks: hooks.to_vec(),
        }
    }
}

/// Finds a value in `key=value&key=value`.
fn param<'a>(params: &'a str, key: &str) -> Option<&'a str> {
    params.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
}

fn unhex(text: &str) -> Vec<u8> {
    hex::decode(text.trim_start_matches("0x")).unwrap_or_else(|_| panic!("{text:?} in the params is not hex"))
}
