//! A chain's Uniswap contracts, from the params, and its pools, from the parent's stores.

use std::collections::BTreeMap;

use substreams::store::{StoreGet, StoreGetProto};

use crate::input::Pool;

pub struct Uniswap {
    factories: Vec<Vec<u8>>,
    manager: Option<Vec<u8>>,
    by_address: Vec<StoreGetProto<Pool>>,
    /// The first byte of an id says which of these has it.
    by_id: Vec<StoreGetProto<Pool>>,
    /// Every answer of the stores in this block, also "no such pool".
    asked: BTreeMap<Vec<u8>, Option<Pool>>,
}

impl Uniswap {
    /// The params are `v2_factory=0x…&v3_factory=0x…&pool_manager=0x…`, less what the chain lacks.
    pub fn new(params: &str, by_address: Vec<StoreGetProto<Pool>>, by_id: Vec<StoreGetProto<Pool>>) -> Self {
        let (mut factories, mut manager) = (Vec::new(), None);
        for pair in params.split('&') {
            let parsed = pair.split_once("=0x").map(|(key, address)| (key, hex::decode(address)));
            match parsed {
                Some(("v2_factory" | "v3_factory", Ok(address))) => factories.push(address),
                Some(("pool_manager", Ok(address))) => manager = Some(address),
                _ => panic!("{pair:?} in the params is not v2_factory, v3_factory or pool_manager with a 0x address"),
            }
        }
        Self { factories, manager, by_address, by_id, asked: BTreeMap::new() }
    }

    pub fn is_factory(&self, address: &[u8]) -> bool {
        self.factories.iter().any(|factory| factory == address)
    }

    pub fn is_manager(&self, address: &[u8]) -> bool {
        self.manager.as_deref() == Some(address)
    }

    /// Finds a pool by its address or its v4 id, and notes it for [`Self::into_pools`].
    ///
    /// It reads the stores as they are at the end of the block, since tokens can
    /// reach a pool's address before the pool is created.
    pub fn pool(&mut self, id: &[u8]) -> Option<&Pool> {
        if !self.asked.contains_key(id) {
            let stores = match id.len() {
                32 if self.by_id.is_empty() => &[],
                32 => std::slice::from_ref(&self.by_id[usize::from(id[0]) % self.by_id.len()]),
                _ => self.by_address.as_slice(),
            };
            let key = hex::encode(id);
            self.asked.insert(id.to_vec(), stores.iter().find_map(|store| store.get_last(&key)));
        }
        self.asked[id].as_ref()
    }

    /// Every pool that was found, ordered by id.
    pub fn into_pools(self) -> impl Iterator<Item = Pool> {
        self.asked.into_values().flatten()
    }
}
