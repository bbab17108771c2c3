[[- define "state columns"]]TABLE (
  pool text, protocol text, token0 text, token1 text, created_block bigint, fee integer, tick_spacing integer, hooks text,
  block bigint, complete boolean, sqrt_price_x96 numeric, tick integer, liquidity numeric, protocol_fee integer, lp_fee integer,
  reserve0 numeric, reserve1 numeric, total_supply numeric,
  balance0 numeric, balance1 numeric, balance0_folded boolean, balance1_folded boolean
)[[end]]

[[- /* Folds the rows of "changes" into a state for each pool, at block $1. */]]
[[- define "fold"]]held AS MATERIALIZED (
    -- Only the rows since the last gap count, and none if the block itself is missing.
    SELECT coalesce(min(first_block), $1 + 1) AS since, (
      SELECT block_num FROM [[.]].block_digest_event_manifest
      WHERE detail_level = 'base' AND event_type = 'all' AND block_num <= $1 ORDER BY block_num DESC LIMIT 1
    ) AS last_base_block
    FROM [[.]]._weir_held_ WHERE $1 BETWEEN first_block AND last_block
  ), unaware AS MATERIALIZED (
    SELECT * FROM [[.]]._weir_unaware_([[template "changeset class" .]], $1)
  ), late AS MATERIALIZED (
    -- To a pool, blocks that were computed before it was known are a gap too.
    SELECT p.pool, coalesce(
      (SELECT max(u.stop_block) FROM [[.]]._weir_notes_ n JOIN unaware u USING (revision) WHERE n.key = p.pool), everywhere.stop_block) AS since
    FROM (SELECT DISTINCT c.pool FROM changes c) p, unaware everywhere WHERE everywhere.revision IS NULL AND everywhere.stop_block IS NOT NULL
  ), seen AS (
    -- Each array is a block and what it set, so the greatest is the latest.
    SELECT c.pool, min(c.protocol) AS protocol, min(c.token0) AS token0, min(c.token1) AS token1,
      min(since) AS since, min(block_num) FILTER (WHERE created IS NOT NULL) AS created_block, min(created::text)::jsonb AS created,
      max(ARRAY[block_num, c.sqrt_price_x96, c.tick]) FILTER (WHERE block_num >= since AND c.sqrt_price_x96 IS NOT NULL) AS price,
      max(ARRAY[block_num, c.liquidity]) FILTER (WHERE block_num >= since AND c.liquidity IS NOT NULL) AS liquidity,
      max(ARRAY[block_num, c.protocol_fee]) FILTER (WHERE block_num >= since AND c.protocol_fee IS NOT NULL) AS protocol_fee,
      max(ARRAY[block_num, c.lp_fee]) FILTER (WHERE block_num >= since AND c.lp_fee IS NOT NULL) AS lp_fee,
      max(ARRAY[block_num, c.reserve0, c.reserve1]) FILTER (WHERE block_num >= since AND c.reserve0 IS NOT NULL) AS reserves,
      max(ARRAY[block_num, c.total_supply]) FILTER (WHERE block_num >= since AND c.total_supply IS NOT NULL) AS supply,
      max(ARRAY[block_num, amount0]) FILTER (WHERE block_num >= since AND shape & 4 > 0) AS balance0,
      max(ARRAY[block_num, amount1]) FILTER (WHERE block_num >= since AND shape & 8 > 0) AS balance1
    FROM (SELECT c.*, greatest(held.since, late.since) AS since FROM changes c LEFT JOIN late USING (pool), held) c GROUP BY c.pool
  ), known AS MATERIALIZED (
    -- A pool starts with zeros.
    SELECT s.pool, s.protocol, s.token0, s.token1, s.created_block, since, created, zeros IS NOT NULL AS complete, s.lp_fee,
      CASE WHEN s.protocol <> 'v2' THEN coalesce(price, zeros) END AS price,
      CASE WHEN s.protocol <> 'v2' THEN coalesce(s.liquidity, zeros) END AS liquidity,
      CASE WHEN s.protocol <> 'v2' THEN coalesce(s.protocol_fee, zeros) END AS protocol_fee,
      CASE WHEN s.protocol = 'v2' THEN coalesce(reserves, zeros) END AS reserves,
      CASE WHEN s.protocol = 'v2' THEN coalesce(supply, zeros) END AS supply,
      CASE WHEN s.protocol <> 'v4' THEN coalesce(s.balance0, zeros) END AS balance0,
      CASE WHEN s.protocol <> 'v4' THEN coalesce(s.balance1, zeros) END AS balance1
    FROM seen s, LATERAL (SELECT CASE WHEN s.created_block >= since THEN ARRAY[since - 1, 0, 0]::numeric[] END) AS z (zeros)
  ), deltas AS (
    SELECT c.pool,
      min(block_num) FILTER (WHERE shape & 256 > 0 AND block_num > k.liquidity[1]) AS liquidity_changed,
      sum((
        SELECT sum((change ->> 'liquidity_delta')::numeric) FROM unnest(liquidity_changes) AS change
        WHERE (change ->> 'tick_lower')::numeric <= price[3] AND price[3] < (change ->> 'tick_upper')::numeric
      )) FILTER (WHERE shape & 256 > 0 AND block_num > k.liquidity[1]) AS liquidity,
      sum(total_supply_delta) FILTER (WHERE block_num > supply[1]) AS supply,
      -- No real balance moves by 10^60, and NaN takes over a sum.
      sum(CASE WHEN abs(amount0) < 1e60 THEN amount0 ELSE 'NaN' END) FILTER (WHERE shape & 1024 > 0 AND block_num > k.balance0[1]) AS balance0,
      sum(CASE WHEN abs(amount1) < 1e60 THEN amount1 ELSE 'NaN' END) FILTER (WHERE shape & 2048 > 0 AND block_num > k.balance1[1]) AS balance1
    FROM changes c JOIN known k ON k.pool = c.pool GROUP BY c.pool
  )
  SELECT k.pool, k.protocol, k.token0, k.token1, k.created_block::bigint, f.fee, (created ->> 'tick_spacing')::integer, created ->> 'hooks',
    $1, k.complete, price[2], price[3]::integer,
    -- A base block shows liquidity only in a swap. Later changes count if they are in range, at a tick that has not moved since.
    CASE WHEN liquidity_changed IS NULL OR price[1] <= liquidity_changed THEN k.liquidity[2] + coalesce(d.liquidity, 0) END,
    k.protocol_fee[2]::integer,
    -- A hook changes a dynamic fee with no event, so any base block may hide a change.
    CASE WHEN k.protocol = 'v4' AND f.fee <> 8388608 AND since <= $1 THEN f.fee
      WHEN k.lp_fee[1] > coalesce(last_base_block, -1) THEN k.lp_fee[2]::integer END,
    reserves[2], reserves[3], k.supply[2] + coalesce(d.supply, 0),
    CASE WHEN f.balance0 >= 0 THEN f.balance0 END, CASE WHEN f.balance1 >= 0 THEN f.balance1 END,
    CASE WHEN f.balance0 >= 0 THEN d.balance0 IS NOT NULL OR k.balance0[1] < since END,
    CASE WHEN f.balance1 >= 0 THEN d.balance1 IS NOT NULL OR k.balance1[1] < since END
  FROM known k JOIN deltas d ON d.pool = k.pool, (SELECT last_base_block FROM held) b, LATERAL (
    SELECT (created ->> 'fee')::integer AS fee,
      nullif(k.balance0[2] + coalesce(d.balance0, 0), 'NaN') AS balance0, nullif(k.balance1[2] + coalesce(d.balance1, 0), 'NaN') AS balance1
  ) AS f[[end -]]

CREATE OR REPLACE FUNCTION [[.]]._weir_state_(block bigint, pool text) RETURNS [[template "state columns"]]
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1 SET jit = off
BEGIN ATOMIC
  WITH changes AS MATERIALIZED (SELECT * FROM [[.]]._weir_deciding_rows_($2, $1)),
  [[template "fold" .]]; END;

-- Without nested loops, since a table that was just loaded has no statistics to warn against them.
CREATE OR REPLACE FUNCTION [[.]]._weir_scan_states_(block bigint) RETURNS [[template "state columns"]]
LANGUAGE sql STABLE PARALLEL SAFE SET jit = off SET enable_nestloop = off
BEGIN ATOMIC
  WITH changes AS NOT MATERIALIZED (SELECT * FROM [[.]]._weir_changes_ WHERE block_num <= $1),
  [[template "fold" .]]; END;

CREATE OR REPLACE FUNCTION [[.]].pool_state(pool text, block bigint) RETURNS [[template "state columns"]]
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
  SELECT * FROM [[.]]._weir_state_($2, lower($1)); END;

CREATE OR REPLACE FUNCTION [[.]].all_pool_states(block bigint) RETURNS [[template "state columns"]]
LANGUAGE sql STABLE PARALLEL SAFE SET jit = off
BEGIN ATOMIC
  SELECT s.* FROM [[.]]._weir_pools_ p, [[.]]._weir_state_($1, p.pool) s WHERE [[.]]._weir_indexed_()
  UNION ALL
  SELECT * FROM [[.]]._weir_scan_states_($1) WHERE NOT [[.]]._weir_indexed_(); END;

CREATE OR REPLACE VIEW [[.]].current_pool_states AS
SELECT * FROM [[.]].all_pool_states((SELECT max(last_block) FROM [[.]]._weir_held_));
