//! The state cut: the events, writes and calls from which pool state is decoded.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use substreams::hex;

use crate::input::{Block, Call, Log, Preimages, StorageChange};
use crate::uniswap::Uniswap;

const TRANSFER: [u8; 32] = hex!("ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef");
const BALANCE_OF: [u8; 4] = hex!("70a08231");
/// The slot of the PoolManager's mapping of pools, as it ends a preimage.
const POOLS_SLOT: &str = "0000000000000000000000000000000000000000000000000000000000000006";
const HEX_WORD: usize = 64;
const HEX_ADDRESS: usize = 40;

pub fn cut(mut block: Block<Call>, uniswap: Uniswap) -> Block<Call> {
    let mut selector = Selector { uniswap, holders: BTreeMap::new() };
    block.drop_failed();
    // All logs come first: a Transfer late in the block makes earlier writes matter.
    for tx in &mut block.transaction_traces {
        tx.receipt.logs.retain(|log| selector.keeps_log(log));
    }
    let traced = block.transaction_traces.iter_mut().map(|tx| &mut tx.calls);
    for calls in traced.chain([&mut block.system_calls]) {
        calls.retain_mut(|call| selector.cut_call(call));
    }
    block.drop_empty();
    block.pools = selector.uniswap.into_pools().collect();
    block
}

struct Selector {
    uniswap: Uniswap,
    /// The holdings: for each token, the pools that it entered or left, in hex.
    holders: BTreeMap<Vec<u8>, BTreeSet<String>>,
}

impl Selector {
    /// Rules 1 and 2.
    fn keeps_log(&mut self, log: &Log) -> bool {
        // A v2 pool's own token can be another pool's token0, so both rules can apply.
        let moves_holding = self.note_holdings(log);
        if self.uniswap.is_manager(&log.address) {
            if let Some(id) = log.topics.get(1) {
                self.uniswap.pool(id);
            }
            return true;
        }
        self.uniswap.pool(&log.address).is_some() || self.uniswap.is_factory(&log.address) || moves_holding
    }

    fn note_holdings(&mut self, log: &Log) -> bool {
        if log.topics.len() != 3 || log.topics[0] != TRANSFER || log.data.len() != 32 {
            return false;
        }
        let mut found = false;
        for party in log.topics[1..].iter().filter_map(|topic| topic.get(12..32)) {
            if self.uniswap.pool(party).is_some_and(|pool| pool.token0 == log.address || pool.token1 == log.address) {
                self.holders.entry(log.address.clone()).or_default().insert(hex::encode(party));
                found = true;
            }
        }
        found
    }

    /// Rules 3 to 6. It reports whether anything of the call is left.
    fn cut_call(&mut self, call: &mut Call) -> bool {
        if call.state_reverted {
            return false;
        }
        let (mut writes, preimages) = (take(&mut call.storage_changes), take(&mut call.keccak_preimages));
        let asks_balance = self.asks_balance(call);
        if asks_balance {
            call.return_data.truncate(32);
        } else {
            *call = Call::default();
        }
        let kept = &mut call.keccak_preimages;
        if writes.iter().any(|write| self.uniswap.is_manager(&write.address)) {
            self.keep_pool_ids(&preimages, kept);
        }
        writes.retain(|write| {
            self.may_be_balance(write, &preimages, kept)
                || self.uniswap.is_manager(&write.address)
                || self.is_state_slot(write)
        });
        call.storage_changes = writes;
        asks_balance || !call.storage_changes.is_empty()
    }

    /// Rule 3.
    fn is_state_slot(&mut self, write: &StorageChange) -> bool {
        let Some((&slot @ (0 | 4 | 8), high)) = write.key.split_last() else {
            return false;
        };
        high.iter().all(|&byte| byte == 0)
            && self
                .uniswap
                .pool(&write.address)
                .is_some_and(|pool| matches!((pool.protocol, slot), (2, 0 | 8) | (3, 0 | 4)))
    }

    /// Rule 4's preimages, which find a v4 pool that changed without an event.
    fn keep_pool_ids(&mut self, preimages: &Preimages, kept: &mut Preimages) {
        for (hash, preimage) in preimages {
            if let Some((id, POOLS_SLOT)) = preimage.split_at_checked(HEX_WORD) {
                self.uniswap.pool(&hex::decode(id).unwrap_or_default());
                kept.insert(hash.clone(), preimage.clone());
            }
        }
    }

    /// Rule 5. A write with no preimage stays, since Weir can still find its slot by probing.
    fn may_be_balance(&self, write: &StorageChange, preimages: &Preimages, kept: &mut Preimages) -> bool {
        let Some(holders) = self.holders.get(&write.address) else {
            return false;
        };
        let key = hex::encode(&write.key);
        let Some(preimage) = preimages.get(&key) else {
            return true;
        };
        let mut addresses = (0..preimage.len()).step_by(2).filter_map(|at| preimage.get(at..at + HEX_ADDRESS));
        if !addresses.any(|address| holders.contains(address)) {
            return false;
        }
        // A word that is itself a hash marks a nested mapping, such as an allowance.
        let words = preimage.split_at_checked(HEX_WORD).map(|(first, second)| [first, second]);
        for hash in words.into_iter().flatten().chain([key.as_str()]) {
            kept.extend(preimages.get_key_value(hash).map(|(hash, preimage)| (hash.clone(), preimage.clone())));
        }
        true
    }

    /// Rule 6.
    fn asks_balance(&self, call: &Call) -> bool {
        let (Some(holders), Some(holder)) = (self.holders.get(&call.address), call.input.get(16..36)) else {
            return false;
        };
        call.input.starts_with(&BALANCE_OF) && call.return_data.len() >= 32 && holders.contains(&hex::encode(holder))
    }
}
