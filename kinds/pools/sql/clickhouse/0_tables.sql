-- What a node said of a pool at the end of a block. nets is how liquidity changes at each of the ticks, going up.
CREATE TABLE IF NOT EXISTS [[.]]._weir_snapshots_ (
    pool String, block_num UInt64, block_hash String, parameters String,
    sqrt_price_x96 Nullable(Int256), tick Nullable(Int32), liquidity Nullable(Int256), protocol_fee Nullable(Int32), lp_fee Nullable(Int32),
    reserve0 Nullable(Int256), reserve1 Nullable(Int256), total_supply Nullable(Int256), balance0 Nullable(Int256), balance1 Nullable(Int256),
    ticks Array(Int32), nets Array(Int256)
) ENGINE = ReplacingMergeTree ORDER BY (pool, block_num, block_hash) SETTINGS index_granularity = 512, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS [[.]]._weir_tokens_ (token String, block_num UInt64, decimals Nullable(Int32), symbol Nullable(String))
ENGINE = ReplacingMergeTree ORDER BY (token, block_num) SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
