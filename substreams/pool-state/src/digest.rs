//! The digest cut: which events there were, without what they say.

use std::mem::take;

use crate::input::{Block, Log, Outline, Pool};
use crate::uniswap::Uniswap;

const SIGNATURE_SIZE: usize = 8;

pub fn cut(mut block: Block<()>, mut uniswap: Uniswap) -> Block<()> {
    block.drop_failed();
    block.system_calls.clear();
    for tx in &mut block.transaction_traces {
        tx.from.clear();
        tx.calls.clear();
        tx.receipt.logs.retain_mut(|log| cut_log(log, &mut uniswap));
    }
    block.drop_empty();
    block.pools =
        uniswap.into_pools().map(|pool| Pool { protocol: pool.protocol, id: pool.id, ..Pool::default() }).collect();
    block
}

fn cut_log(log: &mut Log, uniswap: &mut Uniswap) -> bool {
    if uniswap.is_factory(&log.address) {
        return true;
    }
    let of_manager = uniswap.is_manager(&log.address);
    if !of_manager && uniswap.pool(&log.address).is_none() {
        return false;
    }
    let topic_count = log.topics.len() as u32;
    let mut topics = take(&mut log.topics).into_iter();
    let mut signature = topics.next().unwrap_or_default();
    signature.truncate(SIGNATURE_SIZE);
    let subject = topics.next().filter(|_| of_manager).unwrap_or_default();
    log.outline = Some(Outline { signature, topic_count, data_size: take(&mut log.data).len() as u32, subject });
    true
}
