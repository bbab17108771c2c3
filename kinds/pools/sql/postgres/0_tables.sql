-- What a node said of a pool at the end of a block. nets is how liquidity changes at each of the ticks, going up.
CREATE TABLE IF NOT EXISTS [[.]]._weir_snapshots_ (
  pool text, block_num bigint, block_hash text, parameters text,
  sqrt_price_x96 numeric, tick integer, liquidity numeric, protocol_fee integer, lp_fee integer,
  reserve0 numeric, reserve1 numeric, total_supply numeric, balance0 numeric, balance1 numeric, ticks integer[], nets numeric[],
  PRIMARY KEY (pool, block_num, block_hash)
);

CREATE TABLE IF NOT EXISTS [[.]]._weir_tokens_ (token text, block_num bigint, decimals integer, symbol text, PRIMARY KEY (token, block_num));
