[[- /* What the rest of a query knows of the ledger, given its block as "at". */]]
[[- define "run"]](SELECT runs FROM [[.]]._weir_held_) AS held,
    -- Only the rows since the last gap count, and none if the block itself is missing.
    toInt64(arrayMin(arrayPushBack(arrayMap(run -> if(run.1 <= at AND at < run.2, run.1, at + 1), held), at + 1))) AS after_gap,
    -- Blocks from files depend on the pools that the notes had when they were computed. For each revision of the
    -- notes, and then for one yet to come, this is where the last such blocks end that do not know of it.
    (SELECT revisions FROM [[.]]._weir_noted_) AS all_revisions,
    (
        SELECT arrayMap(place -> arrayMax(arrayMap(s -> if(s.1 <= at AND s.3 < place, toInt64(s.2), 0), noted)), range(1, length(revisions) + 2))
        FROM [[.]]._weir_noted_
    ) AS unaware,
    (
        SELECT toInt64(maxOrNull(block_num)) FROM (
            SELECT block_num FROM [[.]].block_digest_event_manifest
            WHERE detail_level = 'base' AND global_sequence < leftPad(toString(bitShiftLeft(toUInt128(at + 1), 64)), 39, '0')
            ORDER BY global_sequence DESC LIMIT 1
        )
    ) AS last_base_block[[end]]

[[- /* Folds the rows that are "wanted" into a state for each pool. */]]
[[- define "fold"]]amounts AS (
        SELECT pool, protocol, token0, token1, block_num,
            -- To a pool, blocks that were computed before it was known are a gap too.
            greatest(after_gap, unaware[if(ifNull(noted_in, 0) = 0, -1, toInt64(assumeNotNull(noted_in)))]) AS since, block_num >= since AS recent, _weir_shape_ AS shape,
            sqrt_price_x96, tick, liquidity, protocol_fee, lp_fee, reserve0, reserve1, total_supply, total_supply_delta,
            `created.tx_hash`, `created.fee`, `created.tick_spacing`, `created.hooks`,
            `liquidity_changes.tick_lower`, `liquidity_changes.tick_upper`, `liquidity_changes.liquidity_delta`,
            `balances.amount`[indexOf(`balances.token`, token0)] AS amount0, `balances.amount`[indexOf(`balances.token`, token1)] AS amount1
        FROM [[.]].block_digest_pool_changeset
        LEFT JOIN (SELECT key, max(indexOf(all_revisions, revision)) AS noted_in FROM [[.]]._weir_notes_ WHERE wanted_key GROUP BY key) AS notes ON key = pool
        PREWHERE wanted AND block_num <= at AND [[template "recorded"]]
    ), known AS (
        -- A pool starts with zeros. Each _block is where a value was last set, and -1 if it has not been.
        WITH if(complete, 0, NULL) AS zero
        SELECT pool AS its_pool, any(protocol) AS its_protocol, any(token0) AS its_token0, any(token1) AS its_token1, [[template "creation"]],
            max(recent AND shape >= 4096) AS complete, any(since) AS its_since,
            ifNull(argMaxIf(sqrt_price_x96, block_num, recent), zero) AS last_price,
            ifNull(argMaxIf(tick, block_num, recent), zero) AS last_tick,
            ifNull(argMaxIf(liquidity, block_num, recent), zero) AS last_liquidity,
            ifNull(argMaxIf(protocol_fee, block_num, recent), zero) AS last_protocol_fee,
            argMaxIf(lp_fee, block_num, recent) AS last_lp_fee,
            ifNull(argMaxIf(reserve0, block_num, recent), zero) AS last_reserve0,
            ifNull(argMaxIf(reserve1, block_num, recent), zero) AS last_reserve1,
            ifNull(argMaxIf(total_supply, block_num, recent), zero) AS last_supply,
            ifNull(toInt256OrNull(argMaxIf(amount0, block_num, recent AND bitAnd(shape, 4) > 0)), zero) AS last_balance0,
            ifNull(toInt256OrNull(argMaxIf(amount1, block_num, recent AND bitAnd(shape, 8) > 0)), zero) AS last_balance1,
            max(if(recent AND bitAnd(shape, 1) > 0, toInt64(block_num), -1)) AS liquidity_block,
            max(if(recent AND bitAnd(shape, 2) > 0, toInt64(block_num), -1)) AS supply_block,
            max(if(recent AND bitAnd(shape, 4) > 0, toInt64(block_num), -1)) AS balance0_block,
            max(if(recent AND bitAnd(shape, 8) > 0, toInt64(block_num), -1)) AS balance1_block,
            max(if(recent AND bitAnd(shape, 16) > 0, toInt64(block_num), -1)) AS price_block,
            max(if(recent AND bitAnd(shape, 64) > 0, toInt64(block_num), -1)) AS lp_fee_block
        FROM amounts GROUP BY pool
    ), summed AS (
        WITH bitAnd(shape, 256) > 0 AND block_num > liquidity_block AS moves_liquidity,
            bitAnd(shape, 1024) > 0 AND block_num > balance0_block AS moves0,
            bitAnd(shape, 2048) > 0 AND block_num > balance1_block AS moves1
        SELECT known.*,
            minOrNullIf(block_num, moves_liquidity) AS liquidity_changed,
            sumIf(arraySum(arrayFilter((delta, low, high) -> ifNull(low <= last_tick AND last_tick < high, 0),
                `liquidity_changes.liquidity_delta`, `liquidity_changes.tick_lower`, `liquidity_changes.tick_upper`)), moves_liquidity) AS liquidity_delta,
            sumIf(ifNull(total_supply_delta, 0), block_num > supply_block) AS supply_delta,
            -- No real balance moves by 10^60, and sums of less cannot wrap.
            if(max(moves0 AND length(amount0) - startsWith(amount0, '-') > 60), NULL, last_balance0 + sumIf(toInt256OrZero(amount0), moves0)) AS sum0,
            if(max(moves1 AND length(amount1) - startsWith(amount1, '-') > 60), NULL, last_balance1 + sumIf(toInt256OrZero(amount1), moves1)) AS sum1,
            max(moves0) OR balance0_block < 0 AS folded0, max(moves1) OR balance1_block < 0 AS folded1
        FROM amounts INNER JOIN known ON pool = its_pool GROUP BY ALL
    )
SELECT its_pool AS pool, its_protocol AS protocol, its_token0 AS token0, its_token1 AS token1, created_block, fee, tick_spacing, hooks,
    at AS block, toBool(complete) AS complete,
    if(protocol != 'v2', last_price, NULL) AS sqrt_price_x96,
    if(protocol != 'v2', toInt32(last_tick), NULL) AS tick,
    -- A base block shows liquidity only in a swap. Later changes count if they are in range, at a tick that has not moved since.
    if(protocol != 'v2' AND (liquidity_changed IS NULL OR last_tick IS NOT NULL AND price_block <= liquidity_changed),
        toUInt256(last_liquidity + liquidity_delta), NULL) AS liquidity,
    if(protocol != 'v2', toInt32(last_protocol_fee), NULL) AS protocol_fee,
    -- A hook changes a dynamic fee with no event, so any base block may hide a change.
    multiIf(protocol = 'v4' AND fee != 8388608 AND its_since <= at, fee, lp_fee_block > ifNull(last_base_block, -1), toInt32(last_lp_fee), NULL) AS lp_fee,
    if(protocol = 'v2', last_reserve0, NULL) AS reserve0,
    if(protocol = 'v2', last_reserve1, NULL) AS reserve1,
    if(protocol = 'v2', toUInt256(last_supply + supply_delta), NULL) AS total_supply,
    if(protocol != 'v4' AND sum0 >= 0, toUInt256(sum0), NULL) AS balance0,
    if(protocol != 'v4' AND sum1 >= 0, toUInt256(sum1), NULL) AS balance1,
    if(balance0 IS NULL, NULL, toBool(folded0)) AS balance0_folded,
    if(balance1 IS NULL, NULL, toBool(folded1)) AS balance1_folded
FROM summed[[end]]

[[- /* Views repeat these and do not call each other: a view with parameters cannot be called by a database name that has a dot. */]]
[[- define "one state"]][[template "run" .]],
    -- The rows that decide the state: the last of each shape, and the deltas after the value that they add to.
    (
        WITH groupArray(last_block) AS blocks, groupArray(shape) AS shapes,
            arrayMap(bit -> arrayMax(arrayFilter((b, s) -> bitAnd(s, bit) > 0, blocks, shapes)), [1, 2, 4, 8, 256, 512, 1024, 2048]) AS last_set
        SELECT (blocks, arrayMin(arrayMap(i -> if(last_set[i + 4] > last_set[i], last_set[i], at + 1), [1, 2, 3, 4]))) FROM (
            SELECT _weir_shape_ AS shape, max(block_num) AS last_block FROM [[.]].block_digest_pool_changeset
            WHERE pool = lower({pool:String}) AND block_num <= at AND [[template "recorded"]] GROUP BY shape
        )
    ) AS deciding,
    pool = lower({pool:String}) AND (has(deciding.1, block_num) OR block_num >= deciding.2 AND bitAnd(_weir_shape_, 3840) > 0) AS wanted,
    key = lower({pool:String}) AS wanted_key,
    [[template "fold" .]][[end]]

[[- define "all states"]][[template "run" .]], true AS wanted, startsWith(key, '0x') AS wanted_key, [[template "fold" .]][[end]]

[[- define "head"]]assumeNotNull((SELECT max(toUInt64(run.2 - 1)) FROM [[.]]._weir_held_ ARRAY JOIN runs AS run))[[end -]]

CREATE OR REPLACE VIEW [[.]].pool_state AS
WITH {block:UInt64} AS at, [[template "one state" .]];

CREATE OR REPLACE VIEW [[.]].all_pool_states AS
WITH {block:UInt64} AS at, [[template "all states" .]];

CREATE OR REPLACE VIEW [[.]].current_pool_states AS
WITH [[template "head" .]] AS at, [[template "all states" .]];
