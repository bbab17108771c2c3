[[- define "reserves columns"]]TABLE (
  pool text, protocol text, token0 text, token1 text, block bigint,
  amount0 numeric, amount1 numeric, amount0_folded boolean, amount1_folded boolean
)[[end]]

[[- /* The intervals that have liquidity, for each pool in "priced". */]]
[[- define "curve"]]nets AS (
    SELECT p.pool, p.sqrt_price_x96, edge.tick, sum(edge.delta) AS net
    FROM priced p JOIN [[.]].block_digest_pool_changeset c ON c.pool = p.pool AND c.block_num <= p.block,
      unnest(c.liquidity_changes) AS change,
      LATERAL (VALUES
        ((change ->> 'tick_lower')::integer, (change ->> 'liquidity_delta')::numeric),
        ((change ->> 'tick_upper')::integer, -(change ->> 'liquidity_delta')::numeric)
      ) AS edge (tick, delta)
    WHERE p.complete AND c.liquidity_changes[1] IS NOT NULL
    -- A tick that changes nothing would split an interval, and so change the rounding.
    GROUP BY 1, 2, 3 HAVING sum(edge.delta) <> 0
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

[[- /* The reserves of each pool in "states". */]]
[[- define "reserves"]]priced AS (SELECT * FROM states s WHERE s.protocol = 'v4'),
  [[template "curve" .]], principal AS (
    SELECT c.pool, sum(c.amount0) AS amount0, sum(c.amount1) AS amount1, min(liquidity) AS least_liquidity FROM curve c GROUP BY c.pool
  )
  SELECT s.pool, s.protocol, s.token0, s.token1, s.block, r.amount0, r.amount1,
    CASE WHEN r.amount0 IS NOT NULL THEN s.protocol = 'v3' AND balance0_folded END,
    CASE WHEN r.amount1 IS NOT NULL THEN s.protocol = 'v3' AND balance1_folded END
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
RETURNS TABLE (pool text, tick_lower integer, tick_upper integer, liquidity numeric, amount0 numeric, amount1 numeric)
LANGUAGE sql STABLE PARALLEL SAFE SET jit = off
BEGIN ATOMIC
  WITH priced AS MATERIALIZED (SELECT * FROM [[.]].pool_state($1, $2)),
  [[template "curve" .]]
  SELECT * FROM curve ORDER BY 2; END;

CREATE OR REPLACE FUNCTION [[.]].pool_reserves(pool text, block bigint) RETURNS [[template "reserves columns"]]
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1 SET jit = off
BEGIN ATOMIC
  WITH states AS MATERIALIZED (SELECT * FROM [[.]].pool_state($1, $2)),
  [[template "reserves" .]]; END;

CREATE OR REPLACE FUNCTION [[.]].all_pool_reserves(block bigint) RETURNS [[template "reserves columns"]]
LANGUAGE sql STABLE PARALLEL SAFE SET jit = off SET enable_nestloop = off
BEGIN ATOMIC
  WITH states AS MATERIALIZED (SELECT * FROM [[.]].all_pool_states($1)),
  [[template "reserves" .]]; END;

CREATE OR REPLACE VIEW [[.]].current_pool_reserves AS
SELECT * FROM [[.]].all_pool_reserves((SELECT max(last_block) FROM [[.]]._weir_held_));
