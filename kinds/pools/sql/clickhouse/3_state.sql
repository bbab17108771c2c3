[[- /*
A state is an array of ten values, and "marks" says for each where it was last set:

    1 liquidity   2 total supply   3, 4 balances   5 price   6 tick   7 protocol fee   8 LP fee   9, 10 reserves

A mark is 0 for never, 2n + 2 for the row of block n, and 2n + 3 for a snapshot at that block, which comes after the row.
*/]]

[[- /* One row of what a query must know of the dataset, given its block as "at". */]]
[[- define "dataset"]](
        SELECT revisions,
            -- Only the rows since the last gap count, and nothing if the block itself is missing.
            toInt64(ifNull(arrayFirstOrNull((run_start, run_stop) -> run_start <= at AND at < run_stop, runs.1, runs.2), at + 2)) AS after_gap,
            -- For each revision of the notes, and then for one yet to come: where the last blocks end that do not know of it.
            arrayMap(place -> arrayMax(s -> (s.1 <= at AND s.3 < place) * s.2, noted), range(1, length(revisions) + 2)) AS unaware,
            (
                -- Not max, which the server turns into 2 * max(block_num) + 2, and so into 2 if there is no row.
                SELECT sum(2 * block_num + 2) FROM (
                    SELECT block_num FROM [[.]].block_digest_event_manifest
                    WHERE detail_level = 'base' AND global_sequence < leftPad(toString(bitShiftLeft(toUInt128(at + 1), 64)), 39, '0')
                    ORDER BY global_sequence DESC LIMIT 1
                )
            ) AS last_base
        FROM [[.]]._weir_held_
    )[[end]]

[[- /* A row after the block tells only the parameters, and has a bit of its own so that it hides no other. */]]
[[- define "row's shape"]]if(block_num <= at, _weir_shape_[[if .OldSwaps]] + 16384 * (swap_count > 0)[[end]], 32768 + bitAnd(_weir_shape_, 8192))[[end]]

[[- /* Given each shape's last block. */]]
[[- define "row marks"]]maxForEach(arrayMap(bit -> (bitAnd(shape, bit) > 0) * (2 * last + 2), [ [[- if .OldSwaps]]16385[[else]]1[[end]], 2, 4, 8, 16, 16, 32, 64, 128, 128]))[[end]]

[[- /* Of a pool's snapshots: the mark and the values of the latest that counts, and the parameters. */]]
[[- define "snapshot"]](
            maxIf(2 * block_num + 3, counts),
            argMaxIf([liquidity, total_supply, balance0, balance1, sqrt_price_x96, tick, protocol_fee, lp_fee, reserve0, reserve1], block_num, counts),
            max(parameters)
        )[[end]]
[[- define "counts"]]block_num <= at AND [[template "is held" .]] AS counts[[end]]

[[- define "marks"]]arrayMap((mark, i) -> greatest(mark, snapshot.1 * isNotNull(snapshot.2[i])), row_marks, arrayEnumerate(row_marks))[[end]]

[[- /* Of a pool's rows, given "marks": the values at those, and the deltas after them. */]]
[[- define "sums"]]WITH [[template "row's shape" .]] AS shape, 2 * block_num + 2 AS mark,
            arrayMap(token -> `balances.amount`[indexOf(`balances.token`, token)], [token0, token1]) AS amounts,
            bitAnd(shape, 256) > 0 AND mark > marks[1] AS moves_liquidity
        SELECT pool, [[template "identity"]], any(marks) AS its_marks,
            anyForEach(arrayMap((value, its) -> if(mark = its, value, NULL), [toInt256(liquidity), toInt256(total_supply), toInt256OrNull(amounts[1]), toInt256OrNull(amounts[2]),
                toInt256(sqrt_price_x96), tick, toInt256(protocol_fee), toInt256(lp_fee), toInt256(reserve0), toInt256(reserve1)], marks)) AS set_to,
            sumIf(total_supply_delta, bitAnd(shape, 512) > 0 AND mark > marks[2]) AS supply_delta,
            -- No real balance moves by 10^60. Such a delta leaves a sum below zero, and sums of less cannot wrap.
            sumForEach(arrayMap((amount, bit, its) -> multiIf(bitAnd(shape, bit) = 0 OR mark < its, NULL,
                match(amount, '[0-9]{61}'), bitShiftLeft(toInt256(-1), 227), toInt256OrZero(amount)), amounts, [1024, 2048], arraySlice(marks, 3, 2))) AS deltas,
            minIf(mark, moves_liquidity) AS liquidity_changed,
            groupArrayArrayIf(arrayZip(`liquidity_changes.tick_lower`, `liquidity_changes.tick_upper`, `liquidity_changes.liquidity_delta`), moves_liquidity) AS changes[[end]]

[[- /* The first release left out a liquidity that the block did not write. A swap then has it. */]]
[[- define "swapped"]]toInt256(argMax(liquidity, block_num))[[end]]

[[- /* Gives each pool's state from "sums", with its "notes" and its "snapshot". It is closed after the joins that bring those. */]]
[[- define "fold"]]SELECT pool, [[template "made with"]], at AS block, toBool(ifNull(complete, 0)) AS complete,
    if(concentrated, toUInt256(state[5]), NULL) AS sqrt_price_x96,
    if(concentrated, toInt32(state[6]), NULL) AS tick,
    -- A base block shows liquidity only in a swap. Later changes count if they are in range, at a tick that has not moved since.
    if(concentrated AND (liquidity_changed = 0 OR state[6] IS NOT NULL AND its_marks[5] <= liquidity_changed),
        toUInt256(state[1] + arraySum(c -> ifNull(c.1 <= state[6] AND state[6] < c.2, 0) * c.3, changes)), NULL) AS liquidity,
    if(concentrated, toInt32(state[7]), NULL) AS protocol_fee,
    -- A hook changes a dynamic fee with no event, so any base block may hide a change.
    multiIf(its_protocol != 'v4', NULL, fee != 8388608 AND since <= at, fee, its_marks[8] > last_base, toInt32(state[8]), NULL) AS lp_fee,
    if(concentrated, NULL, toUInt256(state[9])) AS reserve0,
    if(concentrated, NULL, toUInt256(state[10])) AS reserve1,
    if(concentrated, NULL, toUInt256(state[2] + ifNull(supply_delta, 0))) AS total_supply,
    toUInt256(balances[1].1) AS balance0, toUInt256(balances[2].1) AS balance1, balances[1].2 AS balance0_folded, balances[2].2 AS balance1_folded
FROM (
    -- A pool starts with zeros. A snapshot needs only the blocks that follow it.
    SELECT pool, its_protocol, its_token0, its_token1, creation, its_marks, supply_delta, liquidity_changed, changes, since, last_base, word,
        its_protocol != 'v2' AS concentrated, ifNull(creation.1 >= since, 0) AS created, created OR snapshot.1 > 2 * since AS complete,
        arrayMap((mark, of_row, i) -> multiIf(mark <= 2 * since, if(created, 0, NULL), mark % 2, snapshot.2[i], [[if .OldSwaps]]i = 1, ifNull(of_row, swapped), [[end]]of_row),
            its_marks, set_to, arrayEnumerate(set_to)) AS state,
        arrayMap((sum, delta, mark) -> if(its_protocol != 'v4' AND sum >= 0, (sum, toBool(delta IS NOT NULL OR mark <= 2 * since)), (NULL, NULL)),
            arrayMap((value, delta) -> value + ifNull(delta, 0), arraySlice(state, 3, 2), deltas), deltas, arraySlice(its_marks, 3, 2)) AS balances
    FROM (
        WITH [[template "latest"]] AS latest
        -- To a pool, blocks that were computed while it was not known are a gap too.
        SELECT sums.pool AS pool, sums.* EXCEPT pool, snapshot, last_base, [[template "word"]] AS word, [[if .OldSwaps]]swapped, [[end]]
            greatest(after_gap, unaware[if(latest[1].2 = '', -1, toInt64(latest[1].1))]) AS since
        FROM sums CROSS JOIN [[template "dataset" .]] AS dataset[[end]]

[[- /* Views repeat these and do not call each other: a view with parameters cannot be called by a database name that has a dot. */]]
[[- define "one state"]]pool = lower({pool:String}) AS wanted,
    (SELECT [[template "note"]] FROM [[.]]._weir_notes_ WHERE key IN (lower({pool:String}), 'parameters ' || lower({pool:String}))) AS notes,
    (WITH [[template "counts" .]] SELECT [[template "snapshot"]] FROM [[.]]._weir_snapshots_ WHERE wanted) AS snapshot,
    -- The rows that decide the state are the last of each shape, and the deltas after the value that they add to.
    (
        SELECT ([[template "row marks" .]] AS marks, groupArray(last),
            arrayMin((bit, mark) -> if(bitAnd(groupBitOr(shape), bit) > 0, intDiv(mark, 2), at + 1), [256, 512, 1024, 2048], arrayResize(marks, 4)))
        FROM (
            SELECT [[template "row's shape" .]] AS shape, max(block_num) AS last
            FROM [[.]].block_digest_pool_changeset WHERE wanted GROUP BY shape
        )
    ) AS deciding, deciding.1 AS row_marks,
    [[- if .OldSwaps]]
    (SELECT [[template "swapped"]] FROM [[.]]._weir_swaps_ WHERE wanted AND block_num = intDiv(row_marks[1], 2) - 1) AS swapped,
    [[- end]]
    sums AS (
        [[template "sums" .]]
        FROM [[.]].block_digest_pool_changeset ARRAY JOIN [ [[- template "marks"]]] AS marks
        PREWHERE wanted AND (has(deciding.2, block_num) OR block_num BETWEEN deciding.3 AND at AND bitAnd(_weir_shape_, 3840) > 0)
        GROUP BY pool HAVING min(block_num) <= at
    )
[[template "fold" .]]
    )
)[[end]]

[[- define "all states"]](SELECT runs FROM [[.]]._weir_held_) AS held, true AS wanted,
    snapshots AS (WITH [[template "counts" .]] SELECT pool, [[template "snapshot"]] AS snapshot FROM [[.]]._weir_snapshots_ GROUP BY pool),
    sums AS (
        [[template "sums" .]]
        FROM [[.]].block_digest_pool_changeset INNER JOIN (
            SELECT pool, [[template "marks"]] AS marks, blocks FROM (
                SELECT pool, [[template "row marks" .]] AS row_marks, groupArray(last) AS blocks FROM (
                    SELECT pool, [[template "row's shape" .]] AS shape, max(block_num) AS last
                    FROM [[.]].block_digest_pool_changeset WHERE [[template "recorded"]] GROUP BY pool, shape
                ) GROUP BY pool
            ) AS shapes LEFT JOIN snapshots USING pool
        ) AS deciding USING pool
        WHERE has(blocks, block_num) OR bitAnd(shape, 3840) > 0
        GROUP BY pool HAVING min(block_num) <= at
    )
[[template "fold" .]]
        LEFT JOIN snapshots ON snapshots.pool = sums.pool LEFT JOIN [[template "notes" .]] AS noted ON noted.pool = sums.pool
        [[- if .OldSwaps]]
        LEFT JOIN (SELECT pool, [[template "swapped"]] AS swapped FROM [[.]]._weir_swaps_ WHERE block_num <= at GROUP BY pool) AS swaps ON swaps.pool = sums.pool
        [[- end]]
    )
) SETTINGS join_use_nulls = 0[[end]]

[[- define "head"]]assumeNotNull((SELECT max(toUInt64(run.2 - 1)) FROM [[.]]._weir_held_ ARRAY JOIN runs AS run))[[end -]]

CREATE OR REPLACE VIEW [[.]].pool_state AS
WITH {block:UInt64} AS at, [[template "one state" .]];

CREATE OR REPLACE VIEW [[.]].all_pool_states AS
WITH {block:UInt64} AS at, [[template "all states" .]];

CREATE OR REPLACE VIEW [[.]].current_pool_states AS
WITH [[template "head" .]] AS at, [[template "all states" .]];
