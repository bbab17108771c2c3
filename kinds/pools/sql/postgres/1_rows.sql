[[- /* A constant that follows the table when its schema is renamed. */]]
[[- define "changeset class"]]E'[[.]].block_digest_pool_changeset'::regclass[[end]]
[[- define "is creation"]]created IS NOT NULL[[end]]
[[- define "balance0"]]CASE token0 WHEN balances[1] ->> 'token' THEN balances[1] WHEN balances[2] ->> 'token' THEN balances[2] END[[end]]
[[- define "balance1"]]CASE token1 WHEN balances[1] ->> 'token' THEN balances[1] WHEN balances[2] ->> 'token' THEN balances[2] END[[end]]
[[- define "revisions"]]json_array_elements_text(dataset -> 'revisions') WITH ORDINALITY AS r (revision, place)[[end]]
[[- define "parameters"]]CASE slots[cardinality(slots)] ->> 'name' WHEN 'parameters' THEN slots[cardinality(slots)] ->> 'value' END[[end]]

[[- /* The shapes of the rows of pool $1, found by leaps through the index. */]]
[[- define "shapes"]]shapes (shape) AS (
    SELECT -1
    UNION ALL
    SELECT next.shape FROM shapes s, LATERAL (
      SELECT c.shape FROM [[.]]._weir_changes_ c WHERE c.pool = $1 AND c.shape > s.shape ORDER BY c.shape LIMIT 1
    ) next
  )[[end]]

[[- /* Gives each pool p, which has its creation if that is held, its fee, tick_spacing and hooks. */]]
[[- define "made with"]]LATERAL (
    SELECT coalesce((p.created ->> 'fee')::integer, ('x' || substr(word, 15, 6))::bit(24)::integer) AS fee,
      coalesce((p.created ->> 'tick_spacing')::integer, ('x' || substr(word, 21, 6))::bit(24)::integer) AS tick_spacing,
      coalesce(p.created ->> 'hooks', CASE WHEN p.protocol = 'v4' THEN '0x' || substr(word, 27) END) AS hooks
    FROM (SELECT CASE WHEN p.created IS NULL AND p.protocol <> 'v2' THEN [[.]]._weir_parameters_(p.pool, p.parameters) END OFFSET 0) AS w (word)
  ) AS made[[end]]

[[- /* views.go lists the bits. */]]
[[- define "shape"]](
    (liquidity IS NOT NULL)::int
    + 2 * (total_supply IS NOT NULL)::int
    + 16 * (sqrt_price_x96 IS NOT NULL)::int
    + 32 * (protocol_fee IS NOT NULL)::int
    + 64 * (lp_fee IS NOT NULL)::int
    + 128 * (reserve0 IS NOT NULL)::int
    + 256 * (detail_level = 'base' AND liquidity_changes[1] IS NOT NULL)::int
    + 512 * (total_supply_delta IS NOT NULL)::int
    + CASE [[template "balance0"]] ->> 'kind' WHEN 'absolute' THEN 4 WHEN 'delta' THEN 1024 ELSE 0 END
    + CASE [[template "balance1"]] ->> 'kind' WHEN 'absolute' THEN 8 WHEN 'delta' THEN 2048 ELSE 0 END
    + 4096 * (created IS NOT NULL)::int
  )[[end -]]

-- It finds the ledger when it runs, since the ledger may be made after it.
CREATE OR REPLACE FUNCTION [[.]]._weir_ranges_beside_(beside regclass) RETURNS TABLE (start_block bigint, next_block bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 2 AS $$
BEGIN
  RETURN QUERY EXECUTE format('SELECT start_block, next_block FROM %s._weir_ranges_',
    (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = beside));
END $$;

CREATE OR REPLACE VIEW [[.]]._weir_held_ AS
SELECT lower(run) AS first_block, upper(run) - 1 AS last_block
FROM unnest((
  SELECT range_agg(int8range(start_block, next_block))
  FROM [[.]]._weir_ranges_beside_([[template "changeset class" .]])
)) AS run;

-- Blocks from files depend on the pools that the notes had when they were computed. place counts the revisions that those had.
CREATE OR REPLACE FUNCTION [[.]]._weir_noted_(beside regclass) RETURNS TABLE (start_block bigint, stop_block bigint, place bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 2 AS $$
BEGIN
  RETURN QUERY EXECUTE format($query$
    SELECT s.start, s.stop, coalesce(r.place, 0)
    FROM %1$s._weir_ranges_ CROSS JOIN json_to_recordset(details -> 'stretches') AS s (start bigint, stop bigint, revision text)
      LEFT JOIN (SELECT r.* FROM %1$s._weir_dataset_, [[template "revisions"]]) r USING (revision)
    WHERE s.revision IS NOT NULL$query$, (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = beside));
END $$;

CREATE OR REPLACE FUNCTION [[.]]._weir_revisions_(beside regclass) RETURNS TABLE (revision text, place bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 2 AS $$
BEGIN
  RETURN QUERY EXECUTE format($query$SELECT r.* FROM %s._weir_dataset_, [[template "revisions"]]$query$,
    (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = beside));
END $$;

CREATE OR REPLACE VIEW [[.]]._weir_latest_notes_ AS
SELECT DISTINCT ON (key) key, value, place
FROM [[.]]._weir_notes_ JOIN [[.]]._weir_revisions_([[template "changeset class" .]]) USING (revision) ORDER BY key, place DESC;

-- A snapshot counts only while the dataset holds its block.
CREATE OR REPLACE VIEW [[.]]._weir_held_snapshots_ AS
SELECT * FROM [[.]]._weir_snapshots_ s WHERE EXISTS (SELECT FROM [[.]]._blocks_ b WHERE b.number = s.block_num AND b.hash = s.block_hash);

-- Looking a pool up is quick with the index, and costs a scan of the table without it.
CREATE OR REPLACE FUNCTION [[.]]._weir_indexed_() RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN EXISTS (
  SELECT FROM pg_index JOIN pg_class ON oid = indexrelid
  WHERE indrelid = [[template "changeset class" .]] AND relname = '_weir_pool_shape_' AND indisvalid
);

-- Queries go by block_num, which has no index of its own to tempt the planner.
CREATE OR REPLACE VIEW [[.]]._weir_changes_ AS
SELECT pool, protocol, token0, token1, block_num, created,
  sqrt_price_x96, tick, liquidity, protocol_fee, lp_fee, reserve0, reserve1, total_supply, total_supply_delta, liquidity_changes,
  ([[template "balance0"]] ->> 'amount')::numeric AS amount0,
  ([[template "balance1"]] ->> 'amount')::numeric AS amount1,
  [[template "shape"]] AS shape,
  [[template "parameters"]] AS parameters, swap_count
FROM [[.]].block_digest_pool_changeset;

-- The rows that decide a pool's state at a block: the last of each shape, and the deltas after the value that they add to.
CREATE OR REPLACE FUNCTION [[.]]._weir_deciding_rows_(pool text, block bigint) RETURNS SETOF [[.]]._weir_changes_
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
  WITH RECURSIVE [[template "shapes" .]], latest AS (
    SELECT s.shape, last.block_num FROM shapes s, LATERAL (
      SELECT c.block_num FROM [[.]]._weir_changes_ c
      WHERE c.pool = $1 AND c.shape = s.shape AND c.block_num <= $2 ORDER BY c.block_num DESC LIMIT 1
    ) last
  ), needed AS MATERIALIZED (
    SELECT l.shape, l.block_num AS last_block, least(l.block_num, (
      SELECT min((SELECT coalesce(max(a.block_num), 0) FROM latest a WHERE a.shape & bit > 0))
      FROM (VALUES (1), (2), (4), (8)) AS summed (bit) WHERE l.shape & (bit << 8) > 0
    )[[if .OldSwaps]], (
      SELECT max(c.block_num) FROM [[.]]._weir_changes_ c
      WHERE l.shape & 1 = 0 AND l.shape & 128 = 0 AND c.pool = $1 AND c.shape = l.shape AND c.swap_count > 0
        AND c.block_num BETWEEN (SELECT coalesce(max(a.block_num), 0) FROM latest a WHERE a.shape & 1 > 0) AND $2
    )[[end]]) AS first_block
    FROM latest l
  )
  SELECT c.* FROM needed n, LATERAL (
    SELECT * FROM [[.]]._weir_changes_ c
    WHERE c.pool = $1 AND c.shape = n.shape AND c.block_num BETWEEN n.first_block AND n.last_block OFFSET 0
  ) c
  WHERE [[.]]._weir_indexed_()
  UNION ALL
  SELECT * FROM [[.]]._weir_changes_ c WHERE c.pool = $1 AND c.block_num <= $2 AND NOT [[.]]._weir_indexed_(); END;

-- A node knows better than a list, and the notes have the latest list. Rows of the first release have no parameters, and
-- nor have those computed with a list that lacked them, so where some rows gave none, others are tried.
CREATE OR REPLACE FUNCTION [[.]]._weir_parameters_(pool text, in_rows text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET jit = off SET enable_nestloop = on
RETURN coalesce(
  (SELECT nullif(max(s.parameters), '') FROM [[.]]._weir_snapshots_ s WHERE s.pool = $1),
  (SELECT value FROM [[.]]._weir_latest_notes_ WHERE key = 'parameters ' || $1),
  $2,
  (
    WITH RECURSIVE [[template "shapes" .]]
    SELECT max(ends.parameters) FROM shapes s, LATERAL (
      (SELECT c.parameters FROM [[.]]._weir_changes_ c WHERE c.pool = $1 AND c.shape = s.shape ORDER BY c.block_num LIMIT 1)
      UNION ALL
      (SELECT c.parameters FROM [[.]]._weir_changes_ c WHERE c.pool = $1 AND c.shape = s.shape ORDER BY c.block_num DESC LIMIT 1)
    ) ends WHERE [[.]]._weir_indexed_()
  )
);

-- A pool's highest shape is that of its creation, if the dataset holds it.
CREATE OR REPLACE VIEW [[.]]._weir_pools_ AS
SELECT pool, protocol, token0, token1, CASE WHEN created IS NOT NULL THEN block_num::bigint END AS created_block, made.*
FROM (
  WITH RECURSIVE indexed AS (
    (SELECT pool, protocol, token0, token1, block_num, created, parameters FROM [[.]]._weir_changes_ ORDER BY pool DESC, shape DESC LIMIT 1)
    UNION ALL
    SELECT next.* FROM indexed i, LATERAL (
      SELECT pool, protocol, token0, token1, block_num, created, parameters FROM [[.]]._weir_changes_ c
      WHERE c.pool < i.pool ORDER BY pool DESC, shape DESC LIMIT 1
    ) next
  )
  SELECT * FROM indexed WHERE [[.]]._weir_indexed_()
  UNION ALL
  SELECT pool, min(protocol), min(token0), min(token1), min(block_num) FILTER (WHERE created IS NOT NULL), min(created::text)::jsonb, max(parameters)
  FROM [[.]]._weir_changes_ WHERE NOT [[.]]._weir_indexed_() GROUP BY pool
) AS p, [[template "made with" .]];

CREATE OR REPLACE VIEW [[.]]._weir_latest_tokens_ AS
SELECT DISTINCT ON (token) token, decimals, symbol FROM [[.]]._weir_tokens_ ORDER BY token, block_num DESC;

CREATE OR REPLACE VIEW [[.]].held_blocks AS SELECT * FROM [[.]]._weir_held_;

CREATE OR REPLACE VIEW [[.]].pools AS SELECT * FROM [[.]]._weir_pools_;

CREATE OR REPLACE VIEW [[.]].tokens AS SELECT * FROM [[.]]._weir_latest_tokens_;

CREATE OR REPLACE VIEW [[.]].pool_snapshots AS SELECT pool, block_num FROM [[.]]._weir_held_snapshots_;
