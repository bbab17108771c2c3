[[- define "reserves columns"]]pool text, protocol text, token0 text, token1 text, block bigint,
  amount0 numeric, amount1 numeric, amount0_folded boolean, amount1_folded boolean[[end]]
[[- define "curve columns"]]TABLE (pool text, tick_lower integer, tick_upper integer, liquidity numeric, amount0 numeric, amount1 numeric)[[end]]

[[- /* The intervals that have liquidity, for each pool in "priced". */]]
[[- define "curve"]]starts AS MATERIALIZED (
    -- Every block since a complete pool's latest snapshot is held, so its curve can start there.
    SELECT DISTINCT ON (p.pool) p.pool, p.sqrt_price_x96, p.block, coalesce(n.block_num, -1) AS taken, n.ticks, n.nets
    FROM priced p LEFT JOIN [[.]]._weir_held_snapshots_ n ON n.pool = p.pool AND n.block_num <= p.block
    WHERE p.complete ORDER BY p.pool, n.block_num DESC
  ), edges AS (
    SELECT p.pool, p.sqrt_price_x96, edge.* FROM starts p, unnest(p.ticks, p.nets) AS edge (tick, delta)
    UNION ALL
    SELECT p.pool, p.sqrt_price_x96, edge.*
    FROM starts p JOIN [[.]].block_digest_pool_changeset c ON c.pool = p.pool AND c.block_num > p.taken AND c.block_num <= p.block,
      unnest(c.liquidity_changes) AS change,
      LATERAL (VALUES
        ((change ->> 'tick_lower')::integer, (change ->> 'liquidity_delta')::numeric),
        ((change ->> 'tick_upper')::integer, -(change ->> 'liquidity_delta')::numeric)
      ) AS edge (tick, delta)
    WHERE c.liquidity_changes[1] IS NOT NULL
  ), nets AS (
    -- A tick that changes nothing would split an interval, and so change the rounding.
    SELECT e.pool, e.sqrt_price_x96, e.tick, sum(delta) AS net FROM edges e GROUP BY 1, 2, 3 HAVING sum(delta) <> 0
  ), ticks AS MATERIALIZED (
    SELECT *, [[.]]._weir_sqrt_price_(n.tick) AS low FROM nets n
  ), intervals AS (
    SELECT t.pool, t.sqrt_price_x96, t.tick AS tick_lower, lead(t.tick) OVER up AS tick_upper, sum(net) OVER up AS liquidity, low, lead(low) OVER up AS high
    FROM ticks t WINDOW up AS (PARTITION BY t.pool ORDER BY t.tick)
  ), curve AS (
    -- An interval holds token1 below the split, and token0 above it.
    SELECT i.pool, i.tick_lower, i.tick_upper, i.liquidity,
      div(i.liquidity * 79228162514264337593543950336 * (high - split), high * split) AS amount0,
      div(i.liquidity * (split - low), 79228162514264337593543950336) AS amount1
    FROM intervals i, LATERAL (SELECT least(greatest(i.sqrt_price_x96, low), high)) AS s (split)
    WHERE i.liquidity <> 0
  )[[end]]

[[- /* The reserves of each pool in "states", with its price. */]]
[[- define "reserves"]]priced AS (SELECT * FROM states s WHERE s.protocol = 'v4'),
  [[template "curve" .]], principal AS (
    SELECT c.pool, sum(c.amount0) AS amount0, sum(c.amount1) AS amount1, min(liquidity) AS least_liquidity FROM curve c GROUP BY c.pool
  )
  SELECT s.pool, s.protocol, s.token0, s.token1, s.block, r.amount0, r.amount1,
    CASE WHEN r.amount0 IS NOT NULL THEN s.protocol = 'v3' AND balance0_folded END AS amount0_folded,
    CASE WHEN r.amount1 IS NOT NULL THEN s.protocol = 'v3' AND balance1_folded END AS amount1_folded,
    -- With no liquidity at its price, a pool can be pushed to any other for nothing.
    CASE WHEN s.protocol = 'v2' OR s.liquidity > 0 THEN [[template "price"]] END AS price
  FROM states s LEFT JOIN principal p ON p.pool = s.pool, LATERAL (
    SELECT CASE s.protocol WHEN 'v2' THEN reserve0 WHEN 'v3' THEN balance0 ELSE CASE WHEN sound THEN coalesce(p.amount0, 0) END END AS amount0,
      CASE s.protocol WHEN 'v2' THEN reserve1 WHEN 'v3' THEN balance1 ELSE CASE WHEN sound THEN coalesce(p.amount1, 0) END END AS amount1
    FROM (SELECT complete AND coalesce(least_liquidity, 0) >= 0) AS curve (sound)
  ) AS r[[end -]]

-- sqrt(1.0001^tick) * 2^96, with the contracts' rounding.
CREATE OR REPLACE FUNCTION [[.]]._weir_sqrt_price_(tick integer) RETURNS numeric LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
  one CONSTANT numeric := 340282366920938463463374607431768211456;
  factors CONSTANT numeric[] := ARRAY[ [[- range $bit, $ratio := tickRatios]][[if $bit]],[[end]]
    [[$ratio]][[end]]];
  ratio numeric := one;
BEGIN
  FOR i IN 1 .. cardinality(factors) LOOP
    IF (abs(tick) >> (i - 1)) & 1 = 1 THEN
      ratio := div(ratio * factors[i], one);
    END IF;
  END LOOP;
  IF tick > 0 THEN
    ratio := div(one * one - 1, ratio);
  END IF;
  RETURN div(ratio - 1, 4294967296) + 1;
END $$;

CREATE OR REPLACE FUNCTION [[.]].pool_curve(pool text, block bigint)
RETURNS [[template "curve columns"]]
LANGUAGE sql STABLE PARALLEL SAFE SET jit = off
BEGIN ATOMIC
  WITH priced AS MATERIALIZED (SELECT * FROM [[.]].pool_state($1, $2)),
  [[template "curve" .]]
  SELECT * FROM curve ORDER BY 2; END;

CREATE OR REPLACE FUNCTION [[.]].pool_reserves(pool text, block bigint) RETURNS TABLE (
  [[template "reserves columns"]]
) LANGUAGE sql STABLE PARALLEL SAFE ROWS 1 SET jit = off
BEGIN ATOMIC
  SELECT r.pool, protocol, token0, token1, r.block, amount0, amount1, amount0_folded, amount1_folded FROM (
  WITH states AS MATERIALIZED (SELECT * FROM [[.]].pool_state($1, $2)),
  [[template "reserves" .]]
  ) r; END;

CREATE OR REPLACE FUNCTION [[.]]._weir_all_reserves_(block bigint) RETURNS TABLE (
  [[template "reserves columns"]], price double precision
) LANGUAGE sql STABLE PARALLEL SAFE SET jit = off SET enable_nestloop = off
BEGIN ATOMIC
  WITH states AS MATERIALIZED (SELECT * FROM [[.]].all_pool_states($1)),
  [[template "reserves" .]]; END;

CREATE OR REPLACE FUNCTION [[.]].all_pool_reserves(block bigint) RETURNS TABLE (
  [[template "reserves columns"]]
) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
  SELECT pool, protocol, token0, token1, r.block, amount0, amount1, amount0_folded, amount1_folded FROM [[.]]._weir_all_reserves_($1) r; END;

CREATE OR REPLACE VIEW [[.]].current_pool_reserves AS
SELECT * FROM [[.]].all_pool_reserves((SELECT max(last_block) FROM [[.]]._weir_held_));

CREATE OR REPLACE VIEW [[.]].current_pool_tvl AS
SELECT pool, protocol, token0, token1, t0.symbol AS symbol0, t1.symbol AS symbol1, block, whole.*,
  whole.amount0 + whole.amount1 / whole.price AS tvl0, whole.amount0 * whole.price + whole.amount1 AS tvl1,
  amount0_folded OR amount1_folded AS folded
FROM [[.]]._weir_all_reserves_((SELECT max(last_block) FROM [[.]]._weir_held_)) r
  LEFT JOIN [[.]]._weir_latest_tokens_ t0 ON t0.token = token0 LEFT JOIN [[.]]._weir_latest_tokens_ t1 ON t1.token = token1,
  LATERAL (
    SELECT r.amount0::float8 / 10::float8 ^ t0.decimals, r.amount1::float8 / 10::float8 ^ t1.decimals, r.price * 10::float8 ^ (t0.decimals - t1.decimals)
  ) AS whole (amount0, amount1, price);
