[[- /* In the tokens' smallest units: so much of token1 for one of token0. */]]
[[- define "price"]]nullIf(coalesce(pow(toFloat64(sqrt_price_x96) / exp2(96), 2), toFloat64(reserve1) / nullIf(toFloat64(reserve0), 0)), 0)[[end]]

[[- define "swap"]]_block_number_ AS block_num, _block_timestamp_ AS timestamp, block_index AS log_index, tx_hash, tx_from, sender[[end -]]

CREATE OR REPLACE VIEW [[.]].pool_changes AS
WITH (SELECT runs FROM [[.]]._weir_held_) AS held
SELECT pool, protocol, token0, token1, block_num, _block_timestamp_ AS timestamp, [[template "price"]] AS price,
    sqrt_price_x96, toInt32(tick) AS tick, liquidity, toInt32(protocol_fee) AS protocol_fee, toInt32(lp_fee) AS lp_fee, reserve0, reserve1, total_supply,
    swap_count, add_liquidity_count, remove_liquidity_count, tx_count,
    volume0_in, volume0_out, volume1_in, volume1_out, toInt32(last_swap_fee) AS last_swap_fee, fees0, fees1
FROM [[.]].block_digest_pool_changeset WHERE [[template "recorded"]];

[[if .Swaps -]]
[[range swapTables -]]
ALTER TABLE [[$]].[[.]] ADD INDEX IF NOT EXISTS _weir_pool_ pool TYPE bloom_filter(0.01) GRANULARITY 1;

[[end -]]
CREATE OR REPLACE VIEW [[.]]._weir_swaps_ AS
SELECT pool, 'v2' AS protocol, [[template "swap"]],
    toInt256(amount0_in) - toInt256(amount0_out) AS amount0, toInt256(amount1_in) - toInt256(amount1_out) AS amount1,
    NULL AS sqrt_price_x96, NULL AS tick, NULL AS liquidity, NULL AS fee
FROM [[.]].uniswap_v2_swap
UNION ALL
SELECT pool, 'v3', [[template "swap"]], amount0, amount1, sqrt_price_x96, toInt32(tick), liquidity, NULL FROM [[.]].uniswap_v3_swap
UNION ALL
SELECT pool, 'v4', [[template "swap"]], -amount0, -amount1, sqrt_price_x96, toInt32(tick), liquidity, toInt32(fee) FROM [[.]].uniswap_v4_swap;

CREATE OR REPLACE VIEW [[.]].pool_swaps AS
WITH (SELECT runs FROM [[.]]._weir_held_) AS held SELECT * FROM [[.]]._weir_swaps_ WHERE [[template "recorded"]];

[[end -]]

CREATE OR REPLACE VIEW [[.]].pool_candles AS
WITH lower({pool:String}) AS it, toInt64({seconds:UInt32}) AS step,
    intDiv(toInt64({since:DateTime('UTC')}), step) * step AS first, toInt64({until:DateTime('UTC')}) AS stop,
    (SELECT (runs, revisions, noted) FROM [[.]]._weir_held_) AS ledger, ledger.1 AS held, ledger.2 AS revisions,
    (
        SELECT (count(), minOrNullIf(block_num, bitAnd(_weir_shape_, 4096) > 0)) FROM [[.]].block_digest_pool_changeset WHERE pool = it AND [[template "recorded"]]
    ) AS seen,
    (SELECT argMax(indexOf(revisions, revision) * (value != ''), indexOf(revisions, revision)) FROM [[.]]._weir_notes_ WHERE key = it) AS known_in,
    -- To a pool, blocks that were computed while it was not known are a gap too.
    arrayFilter(s -> s.2 > ifNull(seen.2, 0) AND (known_in = 0 OR s.3 < known_in), ledger.3) AS unaware,
    (
        SELECT mapFromArrays(groupArray(toInt64(number)), groupArray(toInt64(toUnixTimestamp(timestamp)))) FROM [[.]]._blocks_
        WHERE number IN (SELECT arrayJoin(arrayFlatten(arrayConcat(
            arrayMap(run -> [run.1, toUInt64(run.2 - 1)], held), arrayMap(s -> [toUInt64(s.1), toUInt64(s.2 - 1)], unaware)))))
    ) AS times,
    -- A run of held blocks has every block of the times after its first and before its last. Nothing comes before a pool's creation.
    arrayMap(run -> (if(ifNull(run.1 <= seen.2 AND seen.2 < run.2, 0), -1, times[toInt64(run.1)]), times[toInt64(run.2 - 1)]), held) AS runs,
    arrayMap(s -> (times[s.1], times[s.2 - 1]), unaware) AS gaps
SELECT it AS pool, toDateTime(begins, 'UTC') AS start,
    if(whole, t.open, NULL) AS open, if(whole, t.high, NULL) AS high, if(whole, t.low, NULL) AS low, if(whole, t.close, NULL) AS close,
    if(whole AND NOT t.overflowed0, ifNull(t.volume0, 0), NULL) AS volume0, if(whole AND NOT t.overflowed1, ifNull(t.volume1, 0), NULL) AS volume1,
    if(whole, t.swaps, NULL) AS swaps, toBool(whole AND ended) AS complete
FROM (
    -- The candle that the dataset's last block is in has no gap, but has not ended.
    SELECT first + toInt64(number) * step AS begins, arrayExists(run -> run.1 < begins AND run.2 >= begins + step, runs) AS ended,
        (ended OR runs[-1].1 < begins AND runs[-1].2 >= begins) AND NOT arrayExists(gap -> gap.1 < begins + step AND gap.2 >= begins, gaps) AS whole
    FROM system.numbers WHERE number < intDiv(stop - first + step - 1, step) AND seen.1 > 0
) AS candles LEFT JOIN (
    WITH [[template "price"]] AS price
    SELECT intDiv(toInt64(toUnixTimestamp(_block_timestamp_)), step) * step AS begins,
        argMin(price, block_num) AS open, max(price) AS high, min(price) AS low, argMax(price, block_num) AS close,
        sum(volume0_in + volume0_out) AS volume0, sum(volume1_in + volume1_out) AS volume1, sum(swap_count) AS swaps,
        -- A block's volume is NULL if it does not fit its column.
        max(volume0_in + volume0_out IS NULL) AS overflowed0, max(volume1_in + volume1_out IS NULL) AS overflowed1
    FROM [[.]].block_digest_pool_changeset
    WHERE pool = it AND swap_count > 0 AND _block_timestamp_ >= toDateTime(first) AND _block_timestamp_ < toDateTime(stop + step) AND [[template "recorded"]]
    GROUP BY begins
) AS t USING begins
ORDER BY begins SETTINGS join_use_nulls = 0;
