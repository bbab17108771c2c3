[[- /* The intervals that have liquidity, for each pool in "states" whose rows are "curved". A pool with none has one row of zeros. */]]
[[- define "curve"]]nets AS (
        SELECT pool, edge.1 AS edge_tick, sum(edge.2) AS net
        FROM [[.]].block_digest_pool_changeset
        ARRAY JOIN arrayConcat(
            arrayZip(`liquidity_changes.tick_lower`, `liquidity_changes.liquidity_delta`),
            arrayZip(`liquidity_changes.tick_upper`, arrayMap(delta -> -delta, `liquidity_changes.liquidity_delta`))) AS edge
        WHERE curved AND block_num <= at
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
    if(amount1 IS NULL, NULL, toBool(protocol = 'v3' AND any(balance1_folded))) AS amount1_folded
FROM curve GROUP BY pool, protocol, token0, token1, block[[end -]]

CREATE OR REPLACE VIEW [[.]].pool_curve AS
WITH {block:UInt64} AS at, pool = lower({pool:String}) AS curved, states AS (WITH [[template "one state" .]]),
    [[template "curve" .]]
SELECT pool, tick_lower, tick_upper, running AS liquidity, held0 AS amount0, held1 AS amount1
FROM curve WHERE complete AND running != 0 ORDER BY tick_lower;

CREATE OR REPLACE VIEW [[.]].pool_reserves AS
WITH {block:UInt64} AS at, pool = lower({pool:String}) AND protocol = 'v4' AS curved, states AS (WITH [[template "one state" .]]),
    [[template "reserves" .]];

CREATE OR REPLACE VIEW [[.]].all_pool_reserves AS
WITH {block:UInt64} AS at, protocol = 'v4' AS curved, states AS (WITH [[template "all states" .]]),
    [[template "reserves" .]];

CREATE OR REPLACE VIEW [[.]].current_pool_reserves AS
WITH [[template "head" .]] AS at, protocol = 'v4' AS curved, states AS (WITH [[template "all states" .]]),
    [[template "reserves" .]];
