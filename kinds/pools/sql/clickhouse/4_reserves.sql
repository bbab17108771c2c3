[[- /* The intervals that have liquidity, for each pool in "states" whose rows are "curved". A pool with none has one row of zeros. */]]
[[- define "curve"]]starts AS (
        -- Every block since a complete pool's latest snapshot is held, so its curve can start there.
        SELECT pool, max(block_num) + 1 AS first_block, argMax(arrayZip(ticks, nets), block_num) AS edges FROM [[.]]._weir_snapshots_
        WHERE wanted AND block_num <= at AND [[template "is held" .]] GROUP BY pool
    ), nets AS (
        SELECT pool, edge.1 AS edge_tick, sum(edge.2) AS net
        FROM (
            SELECT pool, edges FROM starts
            UNION ALL
            SELECT pool, arrayConcat(
                arrayZip(`liquidity_changes.tick_lower`, `liquidity_changes.liquidity_delta`),
                arrayZip(`liquidity_changes.tick_upper`, arrayMap(delta -> -delta, `liquidity_changes.liquidity_delta`)))
            FROM [[.]].block_digest_pool_changeset LEFT JOIN (SELECT pool, first_block FROM starts) AS firsts USING pool
            PREWHERE curved AND block_num <= at AND notEmpty(`liquidity_changes.tick_lower`)
            WHERE block_num >= ifNull(first_block, 0)
        ) ARRAY JOIN edges AS edge
        -- A tick that changes nothing would split an interval, and so change the rounding.
        GROUP BY pool, edge_tick HAVING net != 0
    ), ticks AS (
        -- sqrt(1.0001^tick) * 2^96, with the contracts' rounding.
        WITH [ [[- range $bit, $ratio := tickRatios]][[if $bit]],[[end]]
                toUInt256('[[$ratio]]')[[end]]] AS factors,
            arrayFold((r, factor) -> bitShiftRight(r * factor, 128),
                arrayFilter((factor, bit) -> bitTest(abs(toInt32(edge_tick)), bit), factors, range(length(factors))),
                bitShiftLeft(toUInt256(1), 128)) AS ratio
        SELECT pool AS its_pool, toInt32(edge_tick) AS tick_lower, net,
            toUInt256(bitShiftRight(toUInt256(if(edge_tick > 0, intDiv(bitNot(toUInt256(0)), ratio), ratio) + 4294967295), 32)) AS low
        FROM nets
    ), intervals AS (
        SELECT its_pool, tick_lower, low, sum(net) OVER (PARTITION BY its_pool ORDER BY tick_lower) AS running,
            anyLast(tick_lower) OVER next AS tick_upper, anyLast(low) OVER next AS high
        FROM ticks WINDOW next AS (PARTITION BY its_pool ORDER BY tick_lower ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)
    ), curve AS (
        -- An interval holds token1 below the split, and token0 above it. Their formulas' products pass 256 bits, so
        -- amount0 = N/split - N/high, less one if the first remainder is the smaller fraction, compared in two halves.
        WITH toUInt256(running) AS l, greatest(low, toUInt256(1)) AS a, greatest(high, a) AS b,
            least(greatest(ifNull(states.sqrt_price_x96, 0), a), b) AS split, bitShiftLeft(l, 96) AS n,
            (x, bits) -> toUInt256(x - bitShiftLeft(bitShiftRight(x, bits), bits)) AS low_bits,
            (x, y) -> (x * bitShiftRight(y, 80) + bitShiftRight(x * low_bits(y, 80), 80), low_bits(x * low_bits(y, 80), 80)) AS product,
            toUInt256(split - a) AS width
        SELECT states.*, tick_lower, tick_upper, running,
            toUInt256(intDiv(n, split) - intDiv(n, b) - (product(n % split, b) < product(n % b, split))) AS held0,
            l * bitShiftRight(width, 96) + bitShiftRight(l * low_bits(width, 96), 96) AS held1
        FROM intervals RIGHT JOIN states ON its_pool = pool
        SETTINGS join_use_nulls = 0
    )[[end]]

[[- define "reserves"]][[template "curve" .]]
SELECT pool, protocol, token0, token1, block,
    multiIf(protocol = 'v2', any(reserve0), protocol = 'v3', any(balance0), any(complete) AND min(running) >= 0, sum(held0), NULL) AS amount0,
    multiIf(protocol = 'v2', any(reserve1), protocol = 'v3', any(balance1), any(complete) AND min(running) >= 0, sum(held1), NULL) AS amount1,
    if(amount0 IS NULL, NULL, toBool(protocol = 'v3' AND any(balance0_folded))) AS amount0_folded,
    if(amount1 IS NULL, NULL, toBool(protocol = 'v3' AND any(balance1_folded))) AS amount1_folded,
    -- With no liquidity at its price, a pool can be pushed to any other for nothing.
    any(if(protocol = 'v2' OR liquidity > 0, [[template "price"]], NULL)) AS price
FROM curve GROUP BY pool, protocol, token0, token1, block[[end]]

[[- define "one pool"]]{block:UInt64} AS at, pool = lower({pool:String}) AS wanted, states AS (WITH [[template "one state" .]])[[end]]
[[- define "all pools"]]true AS wanted, protocol = 'v4' AS curved, states AS (WITH [[template "all states" .]])[[end -]]

CREATE OR REPLACE VIEW [[.]].pool_curve AS
WITH [[template "one pool" .]], wanted AS curved, [[template "curve" .]]
SELECT pool, tick_lower, tick_upper, running AS liquidity, held0 AS amount0, held1 AS amount1
FROM curve WHERE complete AND running != 0 ORDER BY tick_lower;

CREATE OR REPLACE VIEW [[.]].pool_reserves AS
SELECT * EXCEPT price FROM (WITH [[template "one pool" .]], wanted AND protocol = 'v4' AS curved, [[template "reserves" .]]);

CREATE OR REPLACE VIEW [[.]].all_pool_reserves AS
SELECT * EXCEPT price FROM (WITH {block:UInt64} AS at, [[template "all pools" .]], [[template "reserves" .]]);

CREATE OR REPLACE VIEW [[.]]._weir_current_reserves_ AS
WITH [[template "head" .]] AS at, [[template "all pools" .]], [[template "reserves" .]];

CREATE OR REPLACE VIEW [[.]].current_pool_reserves AS SELECT * EXCEPT price FROM [[.]]._weir_current_reserves_;

CREATE OR REPLACE VIEW [[.]].current_pool_tvl AS
SELECT pool, protocol, token0, token1, t0.symbol AS symbol0, t1.symbol AS symbol1, block,
    toFloat64(r.amount0) / pow(10, t0.decimals) AS amount0, toFloat64(r.amount1) / pow(10, t1.decimals) AS amount1,
    r.price * pow(10, t0.decimals - t1.decimals) AS price, amount0 + amount1 / price AS tvl0, amount0 * price + amount1 AS tvl1,
    toBool(amount0_folded OR amount1_folded) AS folded
FROM [[.]]._weir_current_reserves_ AS r
LEFT JOIN [[.]]._weir_latest_tokens_ AS t0 ON t0.token = token0 LEFT JOIN [[.]]._weir_latest_tokens_ AS t1 ON t1.token = token1;
