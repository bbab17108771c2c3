[[- /* In the tokens' smallest units: so much of token1 for one of token0. */]]
[[- define "price"]]nullif(coalesce((sqrt_price_x96::float8 / 2::float8 ^ 96) ^ 2, reserve1::float8 / nullif(reserve0, 0)::float8), 0)[[end]]

[[- define "swap"]]_block_number_ AS block_num, _block_timestamp_ AT TIME ZONE 'UTC' AS timestamp,
  block_index::integer AS log_index, tx_hash, tx_from, sender[[end -]]

CREATE OR REPLACE VIEW [[.]].pool_changes AS
SELECT pool, protocol, token0, token1, _block_number_ AS block_num, _block_timestamp_ AT TIME ZONE 'UTC' AS timestamp,
  [[template "price"]] AS price,
  sqrt_price_x96, tick::integer, liquidity, protocol_fee::integer, lp_fee::integer, reserve0, reserve1, total_supply,
  swap_count::integer, add_liquidity_count::integer, remove_liquidity_count::integer, tx_count::integer,
  volume0_in, volume0_out, volume1_in, volume1_out, last_swap_fee::integer, fees0, fees1
FROM [[.]].block_digest_pool_changeset;

[[if .Swaps -]]
CREATE OR REPLACE VIEW [[.]]._weir_swaps_ AS
SELECT pool, 'v2'::text AS protocol, [[template "swap"]], amount0_in - amount0_out AS amount0, amount1_in - amount1_out AS amount1,
  NULL::numeric AS sqrt_price_x96, NULL::integer AS tick, NULL::numeric AS liquidity, NULL::integer AS fee
FROM [[.]].uniswap_v2_swap
UNION ALL
SELECT pool, 'v3', [[template "swap"]], amount0, amount1, sqrt_price_x96, tick::integer, liquidity, NULL::integer FROM [[.]].uniswap_v3_swap
UNION ALL
SELECT pool, 'v4', [[template "swap"]], -amount0, -amount1, sqrt_price_x96, tick::integer, liquidity, fee::integer FROM [[.]].uniswap_v4_swap;

CREATE OR REPLACE VIEW [[.]].pool_swaps AS SELECT * FROM [[.]]._weir_swaps_;

[[end -]]

CREATE OR REPLACE FUNCTION [[.]].pool_candles(pool text, seconds integer, since timestamp with time zone, until timestamp with time zone)
RETURNS TABLE (
  pool text, start timestamptz, open float8, high float8, low float8, close float8, volume0 numeric, volume1 numeric, swaps bigint, complete boolean
) LANGUAGE sql STABLE PARALLEL SAFE SET jit = off
BEGIN ATOMIC
  WITH it AS MATERIALIZED (
    SELECT min(block_num) FILTER (WHERE created IS NOT NULL) AS created_block
    FROM [[.]]._weir_deciding_rows_(lower($1), 9223372036854775807) HAVING count(*) > 0
  ), runs AS MATERIALIZED (
    -- A run of held blocks has every block of the times after its first and before its last. Nothing comes before a pool's creation.
    SELECT CASE WHEN created_block BETWEEN first_block AND last_block THEN '-infinity'
        ELSE (SELECT timestamp FROM [[.]]._blocks_ WHERE number = first_block) END AS first_time,
      (SELECT timestamp FROM [[.]]._blocks_ WHERE number = last_block) AS last_time, last_block = max(last_block) OVER () AS is_last
    FROM [[.]]._weir_held_, it
  ), unaware AS MATERIALIZED (
    -- To a pool, blocks that were computed while it was not known are a gap too.
    SELECT (SELECT timestamp FROM [[.]]._blocks_ WHERE number = start_block) AS first_time,
      (SELECT timestamp FROM [[.]]._blocks_ WHERE number = stop_block - 1) AS last_time
    FROM [[.]]._weir_noted_([[template "changeset class" .]]) s, it
    WHERE stop_block > coalesce(created_block, 0)
      AND s.place < coalesce((SELECT n.place FROM [[.]]._weir_latest_notes_ n WHERE n.key = lower($1) AND n.value <> ''), 2147483647)
  ), grid AS NOT MATERIALIZED (
    SELECT step, date_bin(step, $3 AT TIME ZONE 'UTC', 'epoch') AS first,
      date_bin(step, $4 AT TIME ZONE 'UTC' - interval '1 microsecond', 'epoch') AS last
    FROM (SELECT make_interval(secs => $2)) AS s (step)
  ), traded AS (
    SELECT date_bin(step, _block_timestamp_, 'epoch') AS start,
      (min(ARRAY[_block_number_, price]) FILTER (WHERE price IS NOT NULL))[2] AS open, max(price) AS high, min(price) AS low,
      (max(ARRAY[_block_number_, price]) FILTER (WHERE price IS NOT NULL))[2] AS close,
      -- A block's volume is NULL if it does not fit its column, and NaN takes over a sum.
      sum(coalesce(volume0_in + volume0_out, 'NaN')) AS volume0, sum(coalesce(volume1_in + volume1_out, 'NaN')) AS volume1, sum(swap_count) AS swaps
    FROM grid, [[.]].block_digest_pool_changeset c, LATERAL (SELECT [[template "price"]]) AS p (price)
    WHERE c.pool = lower($1) AND swap_count > 0 AND _block_timestamp_ >= first AND _block_timestamp_ < last + step GROUP BY 1
  ), candles AS (
    -- The candle that the dataset's last block is in has no gap, but has not ended.
    SELECT c.start, ended FROM it, grid, generate_series(first, last, step) AS c (start), LATERAL (
      SELECT bool_or(last_time >= c.start + step) FROM runs
      WHERE first_time < c.start AND (last_time >= c.start + step OR is_last AND last_time >= c.start)
        AND NOT EXISTS (SELECT FROM unaware u WHERE u.first_time < c.start + step AND u.last_time >= c.start)
    ) AS e (ended)
  )
  SELECT lower($1), c.start AT TIME ZONE 'UTC', t.open, t.high, t.low, t.close,
    CASE WHEN ended IS NOT NULL THEN nullif(coalesce(t.volume0, 0), 'NaN') END, CASE WHEN ended IS NOT NULL THEN nullif(coalesce(t.volume1, 0), 'NaN') END,
    CASE WHEN ended IS NOT NULL THEN coalesce(t.swaps, 0)::bigint END, coalesce(ended, false)
  FROM candles c LEFT JOIN traded t ON t.start = c.start AND ended IS NOT NULL ORDER BY c.start; END;
