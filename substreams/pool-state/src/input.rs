//! The messages of `input.proto`. A Firehose block has the same field numbers, so
//! decoding one into these already drops every field that pool state never reads.

use prost::Message;

/// `C` is [`Call`], or `()` to pass over the calls, which are most of a block.
#[derive(Message)]
pub struct Block<C: Message + Default> {
    #[prost(int32, tag = 1)]
    pub ver: i32,
    #[prost(bytes, tag = 2)]
    pub hash: Vec<u8>,
    #[prost(uint64, tag = 3)]
    pub number: u64,
    #[prost(message, optional, tag = 5)]
    pub header: Option<Header>,
    #[prost(message, repeated, tag = 10)]
    pub transaction_traces: Vec<Transaction<C>>,
    #[prost(int32, tag = 12)]
    pub detail_level: i32,
    #[prost(message, repeated, tag = 21)]
    pub system_calls: Vec<C>,
    #[prost(message, repeated, tag = 1000)]
    pub pools: Vec<Pool>,
}

#[derive(Message)]
pub struct Header {
    #[prost(bytes, tag = 1)]
    pub parent_hash: Vec<u8>,
    #[prost(message, optional, tag = 12)]
    pub timestamp: Option<prost_types::Timestamp>,
}

#[derive(Message)]
pub struct Transaction<C: Message + Default> {
    #[prost(uint32, tag = 20)]
    pub index: u32,
    #[prost(bytes, tag = 21)]
    pub hash: Vec<u8>,
    #[prost(bytes, tag = 22)]
    pub from: Vec<u8>,
    #[prost(uint64, tag = 25)]
    pub begin_ordinal: u64,
    #[prost(int32, tag = 30)]
    pub status: i32,
    #[prost(message, required, tag = 31)]
    pub receipt: Receipt,
    #[prost(message, repeated, tag = 32)]
    pub calls: Vec<C>,
}

#[derive(Message)]
pub struct Receipt {
    #[prost(message, repeated, tag = 4)]
    pub logs: Vec<Log>,
}

#[derive(Message)]
pub struct Log {
    #[prost(bytes, tag = 1)]
    pub address: Vec<u8>,
    #[prost(bytes, repeated, tag = 2)]
    pub topics: Vec<Vec<u8>>,
    #[prost(bytes, tag = 3)]
    pub data: Vec<u8>,
    #[prost(uint32, tag = 6)]
    pub block_index: u32,
    #[prost(uint64, tag = 7)]
    pub ordinal: u64,
    #[prost(message, optional, tag = 1000)]
    pub outline: Option<Outline>,
}

#[derive(Message)]
pub struct Outline {
    #[prost(bytes, tag = 1)]
    pub signature: Vec<u8>,
    #[prost(uint32, tag = 2)]
    pub topic_count: u32,
    #[prost(uint32, tag = 3)]
    pub data_size: u32,
    #[prost(bytes, tag = 4)]
    pub subject: Vec<u8>,
}

#[derive(Message)]
pub struct Call {
    #[prost(int32, tag = 4)]
    pub call_type: i32,
    #[prost(bytes, tag = 6)]
    pub address: Vec<u8>,
    #[prost(bytes, tag = 13)]
    pub return_data: Vec<u8>,
    #[prost(bytes, tag = 14)]
    pub input: Vec<u8>,
    /// Ordered, since the engine needs the same bytes from every run.
    #[prost(btree_map = "string, string", tag = 20)]
    pub keccak_preimages: Preimages,
    #[prost(message, repeated, tag = 21)]
    pub storage_changes: Vec<StorageChange>,
    #[prost(bool, tag = 30)]
    pub state_reverted: bool,
    #[prost(uint64, tag = 32)]
    pub end_ordinal: u64,
}

/// Hash to input, both in lower-case hex.
pub type Preimages = std::collections::BTreeMap<String, String>;

#[derive(Message)]
pub struct StorageChange {
    #[prost(bytes, tag = 1)]
    pub address: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub key: Vec<u8>,
    #[prost(bytes, tag = 3)]
    pub old_value: Vec<u8>,
    #[prost(bytes, tag = 4)]
    pub new_value: Vec<u8>,
    #[prost(uint64, tag = 5)]
    pub ordinal: u64,
}

#[derive(Message)]
pub struct Pool {
    #[prost(int32, tag = 1)]
    pub protocol: i32,
    #[prost(bytes, tag = 2)]
    pub id: Vec<u8>,
    #[prost(bytes, tag = 3)]
    pub token0: Vec<u8>,
    #[prost(bytes, tag = 4)]
    pub token1: Vec<u8>,
    #[prost(uint32, tag = 5)]
    pub fee: u32,
    #[prost(int32, tag = 6)]
    pub tick_spacing: i32,
    #[prost(bytes, tag = 7)]
    pub hooks: Vec<u8>,
}

impl<C: Message + Default> Block<C> {
    /// Drops the transactions that failed (2) or reverted (3), and the others' status.
    pub fn drop_failed(&mut self) {
        self.transaction_traces.retain_mut(|tx| !matches!(std::mem::take(&mut tx.status), 2 | 3));
    }

    /// Drops the transactions of which nothing was kept.
    pub fn drop_empty(&mut self) {
        self.transaction_traces.retain(|tx| !tx.receipt.logs.is_empty() || !tx.calls.is_empty());
    }
}
