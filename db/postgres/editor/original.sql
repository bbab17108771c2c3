-- Follows the definitions of member and of code, and gives a JSON object for each member: see the type traits.
SELECT json_build_object(
  'OID', c.oid::bigint,
  'Rewritten', c.relhasrules OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND tgtype & 3 = 3),
  'Mentioned', EXISTS (SELECT FROM code WHERE body ~* '\mexecute\M'
    OR body ~* ('(?<!\w)' || regexp_replace(c.relname, '(\W)', '\\\1', 'g') || '(?!\w)')),
  'Varying', ARRAY(
    SELECT attname FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum JOIN pg_type t ON t.oid = atttypid,
      LATERAL (SELECT coalesce(adbin::text, typdefaultbin::text) AS tree) default_of
    WHERE attrelid = c.oid AND (attidentity <> '' OR tree LIKE '%{SQLVALUEFUNCTION%' OR EXISTS (
      SELECT FROM regexp_matches(tree, 'funcid (\d+)', 'g') called JOIN pg_proc p ON p.oid = called[1]::oid WHERE provolatile <> 'i'))),
  'Serial', ARRAY(
    SELECT attname FROM pg_attrdef d JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
    WHERE adrelid = c.oid AND pg_get_expr(adbin, adrelid) LIKE '%nextval(%'),
  'Actions', ARRAY(
    SELECT json_build_object('Parent', confrelid::bigint, 'Definition', replace(pg_get_constraintdef(k.oid),
      format(' REFERENCES %s(', confrelid::regclass), format(' REFERENCES pg_temp.%I(', parent.relname)))
    FROM pg_constraint k JOIN pg_class parent ON parent.oid = confrelid
    WHERE conrelid = c.oid AND contype = 'f' AND conparentid = 0 AND concat(confupdtype, confdeltype) ~ '[cnd]' ORDER BY k.oid))
FROM member JOIN pg_class c USING (oid)
