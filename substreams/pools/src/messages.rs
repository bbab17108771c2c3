//! The few fields of `sf.ethereum.type.v2.Block` that creation logs need, and the stores' value.

use prost::Message;

#[derive(Message)]
pub struct Block {
    #[prost(uint64, tag = 3)]
    pub number: u64,
    #[prost(message, repeated, tag = 10)]
    transaction_traces: Vec<Transaction>,
}

#[derive(Message)]
struct Transaction {
    #[prost(int32, tag = 30)]
    status: i32,
    #[prost(message, required, tag = 31)]
    receipt: Receipt,
}

#[derive(Message)]
struct Receipt {
    #[prost(message, repeated, tag = 4)]
    logs: Vec<Log>,
}

#[derive(Message)]
pub struct Log {
    #[prost(bytes, tag = 1)]
    pub address: Vec<u8>,
    #[prost(bytes, repeated, tag = 2)]
    pub topics: Vec<Vec<u8>>,
    #[prost(bytes, tag = 3)]
    pub data: Vec<u8>,
    #[prost(uint64, tag = 7)]
    pub ordinal: u64,
}

/// `weir.poolstate.v1.Pool`.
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

impl Block {
    /// The logs of transactions that succeeded (1), or whose node gave no status (0).
    pub fn logs(&self) -> impl Iterator<Item = &Log> {
        self.transaction_traces.iter().filter(|tx| tx.status <= 1).flat_map(|tx| &tx.receipt.logs)
    }
}
