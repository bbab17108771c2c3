[[- /* A constant that follows the table when its schema is renamed. */]]
[[- define "changeset class"]]E'[[.]].block_digest_pool_changeset'::regclass[[end]]
[[- define "is creation"]]created IS NOT NULL[[end]]
[[- define "balance0"]]CASE token0 WHEN balances[1] ->> 'token' THEN balances[1] WHEN balances[2] ->> 'token' THEN balances[2] END[[end]]
[[- define "balance1"]]CASE token1 WHEN balances[1] ->> 'token' THEN balances[1] WHEN balances[2] ->> 'token' THEN balances[2] END[[end]]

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

-- Blocks from files depend on the pools that the notes had when they were computed. For each revision of the notes, this is
-- where the last such blocks end that begin by a block and do not know of it. The row with no revision is for one yet to come.
CREATE OR REPLACE FUNCTION [[.]]._weir_unaware_(beside regclass, block bigint) RETURNS TABLE (revision text, stop_block bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 2 AS $$
BEGIN
  RETURN QUERY EXECUTE format($query$
    WITH revisions AS (SELECT r.* FROM %s._weir_dataset_, json_array_elements_text(dataset -> 'revisions') WITH ORDINALITY AS r (revision, place)),
    stops AS (
      SELECT coalesce(r.place, 0) + 1 AS place, max(s.stop) AS stop
      FROM %1$s._weir_ranges_ CROSS JOIN json_to_recordset(details -> 'stretches') AS s (start bigint, stop bigint, revision text)
        LEFT JOIN revisions r USING (revision)
      WHERE s.revision IS NOT NULL AND s.start <= $1 GROUP BY 1
    )
    SELECT revision, coalesce(max(stop) OVER (ORDER BY place), 0) FROM revisions LEFT JOIN stops USING (place)
    UNION ALL SELECT NULL, max(stop) FROM stops$query$, (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = beside)) USING block;
END $$;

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
  [[template "shape"]] AS shape
FROM [[.]].block_digest_pool_changeset;

-- The rows that decide a pool's state at a block: the last of each shape, and the deltas after the value that they add to.
CREATE OR REPLACE FUNCTION [[.]]._weir_deciding_rows_(pool text, block bigint) RETURNS SETOF [[.]]._weir_changes_
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
  WITH RECURSIVE shapes (shape) AS (
    SELECT -1
    UNION ALL
    SELECT next.shape FROM shapes s, LATERAL (
      SELECT c.shape FROM [[.]]._weir_changes_ c WHERE c.pool = $1 AND c.shape > s.shape ORDER BY c.shape LIMIT 1
    ) next
  ), latest AS (
    SELECT s.shape, last.block_num FROM shapes s, LATERAL (
      SELECT c.block_num FROM [[.]]._weir_changes_ c
      WHERE c.pool = $1 AND c.shape = s.shape AND c.block_num <= $2 ORDER BY c.block_num DESC LIMIT 1
    ) last
  ), needed AS MATERIALIZED (
    SELECT l.shape, l.block_num AS last_block, least(l.block_num, (
      SELECT min((SELECT coalesce(max(a.block_num), 0) FROM latest a WHERE a.shape & bit > 0))
      FROM (VALUES (1), (2), (4), (8)) AS summed (bit) WHERE l.shape & (bit << 8) > 0
    )) AS first_block
    FROM latest l
  )
  SELECT c.* FROM needed n, LATERAL (
    SELECT * FROM [[.]]._weir_changes_ c
    WHERE c.pool = $1 AND c.shape = n.shape AND c.block_num BETWEEN n.first_block AND n.last_block OFFSET 0
  ) c
  WHERE [[.]]._weir_indexed_()
  UNION ALL
  SELECT * FROM [[.]]._weir_changes_ c WHERE c.pool = $1 AND c.block_num <= $2 AND NOT [[.]]._weir_indexed_(); END;

-- A pool's highest shape is that of its creation, if the dataset holds it.
CREATE OR REPLACE VIEW [[.]]._weir_pools_ AS
SELECT pool, protocol, token0, token1, CASE WHEN created IS NOT NULL THEN block_num::bigint END AS created_block,
  (created ->> 'fee')::integer AS fee, (created ->> 'tick_spacing')::integer AS tick_spacing, created ->> 'hooks' AS hooks
FROM (
  WITH RECURSIVE indexed AS (
    (SELECT pool, protocol, token0, token1, block_num, created FROM [[.]]._weir_changes_ ORDER BY pool DESC, shape DESC LIMIT 1)
    UNION ALL
    SELECT next.* FROM indexed i, LATERAL (
      SELECT pool, protocol, token0, token1, block_num, created FROM [[.]]._weir_changes_ c
      WHERE c.pool < i.pool ORDER BY pool DESC, shape DESC LIMIT 1
    ) next
  )
  SELECT * FROM indexed WHERE [[.]]._weir_indexed_()
  UNION ALL
  SELECT pool, min(protocol), min(token0), min(token1), min(block_num) FILTER (WHERE created IS NOT NULL), min(created::text)::jsonb
  FROM [[.]]._weir_changes_ WHERE NOT [[.]]._weir_indexed_() GROUP BY pool
) AS one_each;

CREATE OR REPLACE VIEW [[.]].held_blocks AS SELECT * FROM [[.]]._weir_held_;

CREATE OR REPLACE VIEW [[.]].pools AS SELECT * FROM [[.]]._weir_pools_;
