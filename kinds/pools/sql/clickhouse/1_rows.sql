[[- /* The runs of blocks that the ledger records, as an array of (start, stop). It is db/clickhouse's decodeState, in SQL. */]]
[[- define "held"]](
    SELECT arrayZip(arraySort(arrayFilter(b -> NOT has(stops, b), starts)), arraySort(arrayFilter(b -> NOT has(starts, b), stops)))
    FROM (
        WITH groupArray((slot, _lease_, record)) AS slots,
            arrayFirst(s -> s.1 = 0, slots).3 AS snapshot,
            JSONExtract(snapshot, 'ranges', 'Array(Tuple(start UInt64, next_block UInt64))') AS written,
            JSONExtract(snapshot, 'leases', 'Map(String, Tuple(id UInt64, slot UInt32))') AS leases,
            arrayMap(r -> arrayFirst(s -> s.1 > 0 AND (s.2, s.1) = leases[toString(r.1)], slots).3, written) AS records,
            arrayFilter(r -> r.1 < r.2,
                arrayMap((r, since) -> (r.1, if(since = '', r.2, JSONExtractUInt(since, 'next_block'))), written, records)) AS ranges
        SELECT arrayMap(r -> r.1, ranges) AS starts, arrayMap(r -> r.2, ranges) AS stops
        FROM (SELECT slot, _lease_, record FROM [[.]]._weir_ledger_ ORDER BY slot, _lease_ DESC, step DESC LIMIT 1 BY slot)
    )
)[[end]]

[[- /* The revisions of the notes, and the blocks from files as (start, stop, how many of those they were computed with). */]]
[[- define "noted"]]
    WITH groupArray((slot, _lease_, record)) AS slots,
        arrayFirst(s -> s.1 = 0, slots).3 AS snapshot,
        JSONExtract(snapshot, 'dataset', 'revisions', 'Array(String)') AS revisions,
        JSONExtract(snapshot, 'leases', 'Map(String, Tuple(id UInt64, slot UInt32))') AS leases,
        arrayMap(written -> coalesce(
            nullIf(arrayFirst(s -> s.1 > 0 AND (s.2, s.1) = leases[toString(JSONExtractUInt(written, 'start'))], slots).3, ''), written),
            JSONExtractArrayRaw(snapshot, 'ranges')) AS records,
        arrayFlatten(arrayMap(r -> JSONExtract(r, 'stretches', 'Array(Tuple(start UInt64, stop UInt64, revision String))'), records)) AS stretches
    SELECT revisions, arrayMap(s -> (s.1, s.2, indexOf(revisions, s.3)), arrayFilter(s -> s.3 != '', stretches)) AS noted
    FROM (SELECT slot, _lease_, record FROM [[.]]._weir_ledger_ ORDER BY slot, _lease_ DESC, step DESC LIMIT 1 BY slot)[[end]]

[[- define "is creation"]]notEmpty(`created.tx_hash`)[[end]]
[[- define "creation"]]minOrNullIf(block_num, notEmpty(`created.tx_hash`)) AS created_block,
    toInt32(min(`created.fee`[1])) AS fee, toInt32(min(`created.tick_spacing`[1])) AS tick_spacing, min(`created.hooks`[1]) AS hooks[[end]]

[[- /* Rows above a range's record may be half of a segment. */]]
[[- define "recorded"]]arrayExists(run -> block_num >= run.1 AND block_num < run.2, held)[[end -]]

-- views.go lists the bits. Stored, they cost two bytes a row to scan.
ALTER TABLE [[.]].block_digest_pool_changeset ADD COLUMN IF NOT EXISTS _weir_shape_ UInt16 MATERIALIZED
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
    + 4096 * notEmpty(`created.tx_hash`);

ALTER TABLE [[.]].block_digest_event_manifest ADD INDEX IF NOT EXISTS _weir_detail_ detail_level TYPE set(2) GRANULARITY 1;

CREATE OR REPLACE VIEW [[.]]._weir_held_ AS SELECT [[template "held" .]] AS runs;

CREATE OR REPLACE VIEW [[.]]._weir_noted_ AS [[- template "noted" .]];

CREATE OR REPLACE VIEW [[.]].held_blocks AS
SELECT run.1 AS first_block, toUInt64(run.2 - 1) AS last_block FROM [[.]]._weir_held_ ARRAY JOIN runs AS run;

CREATE OR REPLACE VIEW [[.]].pools AS
WITH (SELECT runs FROM [[.]]._weir_held_) AS held
SELECT pool, any(protocol) AS protocol, any(token0) AS token0, any(token1) AS token1, [[template "creation"]]
FROM [[.]].block_digest_pool_changeset WHERE [[template "recorded"]] GROUP BY pool;
