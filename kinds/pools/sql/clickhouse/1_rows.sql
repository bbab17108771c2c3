[[- /*
A query of one pool costs far more to plan than to run: some milliseconds for each table that it reads, and a tenth
of one for each function, wherever its alias is used. So these views read few tables, and work on arrays where they can.
*/]]

[[- define "range"]]Tuple(start UInt64, next_block UInt64, stretches Array(Tuple(start Int64, stop Int64, revision String)))[[end]]

[[- /* views.go lists the bits. */]]
[[- define "shape"]]_weir_shape_ UInt16 MATERIALIZED
    isNotNull(liquidity)
    + 2 * isNotNull(total_supply)
    + 16 * isNotNull(sqrt_price_x96)
    + 32 * isNotNull(protocol_fee)
    + 64 * isNotNull(lp_fee)
    + 128 * isNotNull(reserve0)
    + 256 * (detail_level = 'base' AND notEmpty(`liquidity_changes.ordinal`))
    + 512 * isNotNull(total_supply_delta)
    + transform(`balances.kind`[indexOf(`balances.token`, token0)], ['absolute', 'delta'], [4, 1024], 0)
    + transform(`balances.kind`[indexOf(`balances.token`, token1)], ['absolute', 'delta'], [8, 2048], 0)
    + 4096 * notEmpty(`created.tx_hash`)
    + 8192 * has(`slots.name`, 'parameters')[[end]]

[[- define "is creation"]]notEmpty(`created.tx_hash`)[[end]]
[[- define "parameters"]]if(`slots.name`[-1] = 'parameters', `slots.value`[-1], NULL)[[end]]

[[- /* What a pool's rows say of its making. */]]
[[- define "identity"]]any(protocol) AS its_protocol, any(token0) AS its_token0, any(token1) AS its_token1,
            anyIf((toNullable(block_num), `created.fee`[1], `created.tick_spacing`[1], `created.hooks`[1]), bitAnd(shape, 4096) > 0) AS creation,
            maxIf(`slots.value`[-1], bitAnd(shape, 8192) > 0) AS in_rows[[end]]

[[- /* A pool's notes, as (whether it is of the parameters, revision, value). */]]
[[- define "note"]]groupArray((startsWith(key, 'parameters'), revision, value))[[end]]
[[- define "notes"]](
        SELECT substringIndex(key, ' ', -1) AS pool, [[template "note"]] AS notes
        FROM [[.]]._weir_notes_ WHERE startsWith(key, '0x') OR startsWith(key, 'parameters') GROUP BY pool
    )[[end]]

[[- /* The latest of "notes" about the pool, and about its parameters, each as (its place among "revisions", value). */]]
[[- define "latest"]]arrayMap(kind -> arrayMax(arrayPushBack(
            arrayFilter(n -> n.1 > 0, arrayMap(n -> ((n.1 = kind) * indexOf(revisions, n.2), n.3), notes)), (0, ''))), [0, 1])[[end]]

[[- /* A node knows better than a list, and the notes have the latest list. */]]
[[- define "word"]]arrayFirst(w -> w != '', [snapshot.3, latest[2].2, in_rows])[[end]]

[[- define "made with"]]its_protocol AS protocol, its_token0 AS token0, its_token1 AS token1, creation.1 AS created_block,
    ifNull(toInt32(creation.2), if(word = '', NULL, reinterpretAsInt32(reverse(unhex(substring(word, 15, 6)))))) AS fee,
    ifNull(toInt32(creation.3), nullIf(reinterpretAsInt32(reverse(unhex(substring(word, 21, 6)))), 0)) AS tick_spacing,
    if(its_protocol = 'v4', ifNull(creation.4, nullIf('0x' || substring(word, 27), '0x')), NULL) AS hooks[[end]]

[[- /* A snapshot counts only while the dataset holds its block. */]]
[[- define "is held"]](block_num, block_hash) IN (SELECT number, hash FROM [[.]]._blocks_ WHERE number IN (SELECT block_num FROM [[.]]._weir_snapshots_ WHERE wanted))[[end]]

[[- /* Rows above a range's record may be half of a segment. */]]
[[- define "recorded"]]arrayExists(run -> block_num >= run.1 AND block_num < run.2, held)[[end -]]

-- Stored, the shapes cost two bytes a row to scan.
ALTER TABLE [[.]].block_digest_pool_changeset ADD COLUMN IF NOT EXISTS [[template "shape"]];

-- The first release had no last bit, and no row that sets it.
ALTER TABLE [[.]].block_digest_pool_changeset MODIFY COLUMN [[template "shape"]];

ALTER TABLE [[.]].block_digest_event_manifest ADD INDEX IF NOT EXISTS _weir_detail_ detail_level TYPE set(2) GRANULARITY 1;

-- This is db/clickhouse's decodeState, in SQL. It gives the runs of held blocks as (start, stop), the revisions of the
-- notes, and the blocks from files as (start, stop, how many of those revisions they were computed with).
CREATE OR REPLACE VIEW [[.]]._weir_held_ AS
SELECT arrayZip(arrayFilter(b -> NOT has(stops, b), starts), arrayFilter(b -> NOT has(starts, b), stops)) AS runs, revisions,
    arrayMap(s -> (s.1, s.2, indexOf(revisions, s.3)), arrayFilter(s -> s.3 != '', stretches)) AS noted
FROM (
    SELECT revisions, ranges.1 AS starts, ranges.2 AS stops, arrayFlatten(ranges.3) AS stretches
    FROM (
        SELECT snapshot.1.1 AS revisions, arraySort(arrayFilter(r -> r.1 < r.2, arrayMap(
            r -> arrayMax(arrayPushBack(arrayFilter(s -> s.1 = snapshot.3[toString(r.1)].1, steps), (0, 0, r))).3, snapshot.2))) AS ranges
        FROM (
            SELECT JSONExtract(argMaxIf(record, (_lease_, step), slot = 0),
                    'Tuple(dataset Tuple(revisions Array(String)), ranges Array([[template "range"]]), leases Map(String, Tuple(id UInt64)))') AS snapshot,
                groupArrayIf((_lease_, step, JSONExtract(if(slot > 0, record, ''), '[[template "range"]]')), slot > 0) AS steps
            FROM [[.]]._weir_ledger_
        )
    )
);

CREATE OR REPLACE VIEW [[.]]._weir_latest_tokens_ AS
SELECT token, decimals, symbol FROM [[.]]._weir_tokens_ ORDER BY token, block_num DESC LIMIT 1 BY token;

CREATE OR REPLACE VIEW [[.]].held_blocks AS
SELECT run.1 AS first_block, toUInt64(run.2 - 1) AS last_block FROM [[.]]._weir_held_ ARRAY JOIN runs AS run;

CREATE OR REPLACE VIEW [[.]].pools AS
WITH (SELECT runs FROM [[.]]._weir_held_) AS held, (SELECT revisions FROM [[.]]._weir_held_) AS revisions,
    [[template "latest"]] AS latest, [[template "word"]] AS word
SELECT pool, [[template "made with"]]
FROM (
    WITH _weir_shape_ AS shape SELECT pool, [[template "identity"]]
    FROM [[.]].block_digest_pool_changeset WHERE [[template "recorded"]] GROUP BY pool
) AS changes
LEFT JOIN [[template "notes" .]] AS noted USING pool
LEFT JOIN (SELECT pool, (0, 0, max(parameters)) AS snapshot FROM [[.]]._weir_snapshots_ GROUP BY pool) AS snapshots USING pool
SETTINGS join_use_nulls = 0;

CREATE OR REPLACE VIEW [[.]].tokens AS SELECT * FROM [[.]]._weir_latest_tokens_;

CREATE OR REPLACE VIEW [[.]].pool_snapshots AS
WITH (SELECT runs FROM [[.]]._weir_held_) AS held, true AS wanted
SELECT DISTINCT pool, block_num FROM [[.]]._weir_snapshots_ WHERE [[template "recorded"]] AND [[template "is held" .]];
