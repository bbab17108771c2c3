[[- define "state columns"]]TABLE (
  pool text, protocol text, token0 text, token1 text, created_block bigint, fee integer, tick_spacing integer, hooks text,
  block bigint, complete boolean, sqrt_price_x96 numeric, tick integer, liquidity numeric, protocol_fee integer, lp_fee integer,
  reserve0 numeric, reserve1 numeric, total_supply numeric,
  balance0 numeric, balance1 numeric, balance0_folded boolean, balance1_folded boolean
)[[end]]
[[- define "after"]]SELECT c.pool, max([[template "parameters"]]) AS parameters FROM [[.]].block_digest_pool_changeset c WHERE _block_number_ > $1[[end]]

[[- /* Folds "changes" and "snapshots" into a state for each pool, at block $1. The rows "after" it tell only parameters. */]]
[[- define "fold"]]held AS MATERIALIZED (
    -- Only the rows since the last gap count, and none if the block itself is missing.
    SELECT coalesce(min(first_block), $1 + 1) AS since, (
      SELECT block_num FROM [[.]].block_digest_event_manifest
      WHERE detail_level = 'base' AND event_type = 'all' AND block_num <= $1 ORDER BY block_num DESC LIMIT 1
    ) AS last_base_block
    FROM [[.]]._weir_held_ WHERE $1 BETWEEN first_block AND last_block
  ), unaware AS MATERIALIZED (
    -- Where the last blocks end that were computed with at most so many revisions of the notes.
    SELECT place, max(max(stop_block)) OVER (ORDER BY place) AS stop_block
    FROM [[.]]._weir_noted_([[template "changeset class" .]]) WHERE start_block <= $1 GROUP BY place
  ), late AS MATERIALIZED (
    -- To a pool, blocks that were computed while it was not known are a gap too.
    SELECT p.pool, stops[width_bucket(
      coalesce((SELECT n.place - 1 FROM [[.]]._weir_latest_notes_ n WHERE n.key = p.pool AND n.value <> ''), 2147483647), places)] AS since
    FROM (SELECT DISTINCT c.pool FROM changes c) p,
      (SELECT array_agg(place ORDER BY place), array_agg(stop_block ORDER BY place) FROM unaware) AS u (places, stops)
    WHERE places IS NOT NULL
  ), seen AS (
    -- Each array is a block and what it set, so the greatest is the latest.
    SELECT c.pool, min(c.protocol) AS protocol, min(c.token0) AS token0, min(c.token1) AS token1, max(parameters) AS parameters,
      min(since) AS since, min(block_num) FILTER (WHERE created IS NOT NULL) AS created_block, min(created::text)::jsonb AS created,
      [[- if .OldSwaps]]
      max(block_num) FILTER (WHERE block_num >= since AND swap_count > 0 AND c.liquidity IS NULL) AS swapped,
      [[- end]]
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
    -- A pool starts with zeros. A snapshot comes after its own block's rows, and needs only the blocks that follow.
    SELECT s.pool, s.protocol, s.token0, s.token1, s.created_block, since, created,
      coalesce(s.parameters, a.parameters) AS parameters, coalesce(zeros[1], taken) IS NOT NULL AS complete,
      greatest(s.lp_fee, CASE WHEN n.lp_fee IS NOT NULL THEN ARRAY[taken, n.lp_fee] END) AS lp_fee,
      CASE WHEN s.protocol <> 'v2' THEN greatest(zeros, price, CASE WHEN n.tick IS NOT NULL THEN ARRAY[taken, n.sqrt_price_x96, n.tick] END) END AS price,
      CASE WHEN s.protocol <> 'v2' THEN greatest(zeros, s.liquidity, CASE WHEN n.liquidity IS NOT NULL THEN ARRAY[taken, n.liquidity] END[[if .OldSwaps]], (
        -- The first release left out a liquidity that the block did not write. A swap then has it.
        SELECT ARRAY[s.swapped, w.liquidity] FROM [[.]]._weir_swaps_ w
        WHERE s.swapped > coalesce(s.liquidity[1], -1) AND w.block_num = s.swapped::bigint AND w.pool = s.pool LIMIT 1
      )[[end]]) END AS liquidity,
      CASE WHEN s.protocol <> 'v2' THEN greatest(zeros, s.protocol_fee, CASE WHEN n.protocol_fee IS NOT NULL THEN ARRAY[taken, n.protocol_fee] END) END AS protocol_fee,
      CASE WHEN s.protocol = 'v2' THEN greatest(zeros, reserves, CASE WHEN n.reserve0 IS NOT NULL THEN ARRAY[taken, n.reserve0, n.reserve1] END) END AS reserves,
      CASE WHEN s.protocol = 'v2' THEN greatest(zeros, supply, CASE WHEN n.total_supply IS NOT NULL THEN ARRAY[taken, n.total_supply] END) END AS supply,
      CASE WHEN s.protocol <> 'v4' THEN greatest(zeros, s.balance0, CASE WHEN n.balance0 IS NOT NULL THEN ARRAY[taken, n.balance0] END) END AS balance0,
      CASE WHEN s.protocol <> 'v4' THEN greatest(zeros, s.balance1, CASE WHEN n.balance1 IS NOT NULL THEN ARRAY[taken, n.balance1] END) END AS balance1
    FROM seen s LEFT JOIN after a ON a.pool = s.pool LEFT JOIN snapshots n ON n.pool = s.pool AND n.block_num >= since - 1,
      LATERAL (SELECT CASE WHEN s.created_block >= since THEN ARRAY[since - 1, 0, 0]::numeric[] END, n.block_num + 0.5) AS z (zeros, taken)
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
  SELECT p.pool, p.protocol, p.token0, p.token1, p.created_block::bigint, made.fee, made.tick_spacing, made.hooks,
    $1, p.complete, price[2], price[3]::integer,
    -- A base block shows liquidity only in a swap. Later changes count if they are in range, at a tick that has not moved since.
    CASE WHEN liquidity_changed IS NULL OR price[1] <= liquidity_changed THEN p.liquidity[2] + coalesce(d.liquidity, 0) END,
    p.protocol_fee[2]::integer,
    -- A hook changes a dynamic fee with no event, so any base block may hide a change.
    CASE WHEN p.protocol = 'v4' AND made.fee <> 8388608 AND since <= $1 THEN made.fee
      WHEN p.lp_fee[1] > coalesce(last_base_block, -1) THEN p.lp_fee[2]::integer END,
    reserves[2], reserves[3], p.supply[2] + coalesce(d.supply, 0),
    CASE WHEN f.balance0 >= 0 THEN f.balance0 END, CASE WHEN f.balance1 >= 0 THEN f.balance1 END,
    CASE WHEN f.balance0 >= 0 THEN d.balance0 IS NOT NULL OR p.balance0[1] = since - 1 END,
    CASE WHEN f.balance1 >= 0 THEN d.balance1 IS NOT NULL OR p.balance1[1] = since - 1 END
  FROM known p JOIN deltas d ON d.pool = p.pool, (SELECT last_base_block FROM held) b, LATERAL (
    SELECT nullif(p.balance0[2] + coalesce(d.balance0, 0), 'NaN') AS balance0, nullif(p.balance1[2] + coalesce(d.balance1, 0), 'NaN') AS balance1
  ) AS f, [[template "made with" .]][[end -]]

CREATE OR REPLACE FUNCTION [[.]]._weir_state_(block bigint, pool text) RETURNS [[template "state columns"]]
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1 SET jit = off
BEGIN ATOMIC
  WITH changes AS MATERIALIZED (SELECT * FROM [[.]]._weir_deciding_rows_($2, $1)),
  snapshots AS (SELECT * FROM [[.]]._weir_held_snapshots_ s WHERE s.pool = $2 AND block_num <= $1 ORDER BY block_num DESC LIMIT 1),
  after AS ([[template "after" .]] AND c.pool = $2 AND NOT [[.]]._weir_indexed_() GROUP BY 1),
  [[template "fold" .]]; END;

-- Without nested loops, since a table that was just loaded has no statistics to warn against them.
CREATE OR REPLACE FUNCTION [[.]]._weir_scan_states_(block bigint) RETURNS [[template "state columns"]]
LANGUAGE sql STABLE PARALLEL SAFE SET jit = off SET enable_nestloop = off
BEGIN ATOMIC
  WITH changes AS NOT MATERIALIZED (SELECT * FROM [[.]]._weir_changes_ WHERE block_num <= $1),
  snapshots AS (SELECT DISTINCT ON (s.pool) * FROM [[.]]._weir_held_snapshots_ s WHERE block_num <= $1 ORDER BY s.pool, block_num DESC),
  after AS ([[template "after" .]] GROUP BY 1),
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
