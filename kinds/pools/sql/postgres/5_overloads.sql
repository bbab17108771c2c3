-- The tables' block_num is numeric, and finds no function of a bigint. With an overload for numeric, a plain
-- number or an untyped parameter would find two. One for double precision takes all three, and holds any block.
CREATE OR REPLACE FUNCTION [[.]].pool_state(pool text, block double precision) RETURNS [[template "state columns"]]
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
  SELECT * FROM [[.]].pool_state($1, $2::bigint); END;

CREATE OR REPLACE FUNCTION [[.]].pool_curve(pool text, block double precision) RETURNS [[template "curve columns"]]
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
  SELECT * FROM [[.]].pool_curve($1, $2::bigint); END;

CREATE OR REPLACE FUNCTION [[.]].pool_reserves(pool text, block double precision) RETURNS TABLE (
  [[template "reserves columns"]]
)
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
  SELECT * FROM [[.]].pool_reserves($1, $2::bigint); END;

CREATE OR REPLACE FUNCTION [[.]].all_pool_states(block double precision) RETURNS [[template "state columns"]]
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
  SELECT * FROM [[.]].all_pool_states($1::bigint); END;

CREATE OR REPLACE FUNCTION [[.]].all_pool_reserves(block double precision) RETURNS TABLE (
  [[template "reserves columns"]]
)
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
  SELECT * FROM [[.]].all_pool_reserves($1::bigint); END;
