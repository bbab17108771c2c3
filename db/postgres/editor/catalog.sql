-- Follows the definition of member, and gives a JSON object for each: see the type facts.
SELECT json_build_object(
  'OID', c.oid::bigint,
  'Name', CASE n.nspname WHEN $1 THEN c.relname::text ELSE '' END,
  'Quoted', format('%I.%I', n.nspname, c.relname),
  'Kind', c.relkind,
  'Parents', ARRAY(SELECT inhparent::bigint FROM pg_inherits WHERE inhrelid = c.oid ORDER BY 1),
  'Columns', ARRAY(
    SELECT json_build_object(
      'Name', a.attname, 'Number', a.attnum, 'Type', format_type(a.atttypid, a.atttypmod),
      'Base', format_type(base.oid, -1), 'Modifier', a.atttypmod,
      'Builtin', CASE WHEN base.typnamespace = 'pg_catalog'::regnamespace THEN base.typname END,
      'Labels', ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = base.oid ORDER BY 1),
      'NotNull', a.attnotnull, 'Generated', a.attgenerated <> '', 'Domain', base.oid <> a.atttypid,
      'Loose', EXISTS (SELECT FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic),
      'InKey', EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p' AND a.attnum = ANY (conkey)))
    FROM pg_attribute a, LATERAL (
      WITH RECURSIVE chain AS (
        SELECT oid, typname, typnamespace, typbasetype FROM pg_type WHERE oid = a.atttypid
        UNION ALL SELECT t.oid, t.typname, t.typnamespace, t.typbasetype FROM chain JOIN pg_type t ON t.oid = chain.typbasetype)
      SELECT * FROM chain WHERE typbasetype = 0) base
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum),

  'Rivalry', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND (indisunique AND NOT indisprimary OR indisexclusion OR NOT indimmediate)),
  'LateKey', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate),
  'Checked', EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c')
    OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indexprs IS NOT NULL),
  'Links', ARRAY(
    SELECT confrelid::bigint FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f'
    UNION SELECT tgconstrrelid::bigint FROM pg_trigger WHERE tgrelid = c.oid AND tgisinternal AND tgconstrrelid <> 0
    UNION SELECT s.seqrelid::bigint FROM pg_sequence s WHERE s.seqrelid = ANY (uses.relations)
    UNION SELECT objid::bigint FROM pg_depend JOIN pg_sequence ON seqrelid = objid
      WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = c.oid AND deptype = 'i'
    ORDER BY 1),
  'Calls', EXISTS (SELECT FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
    WHERE p.oid = ANY (uses.functions) AND p.provolatile <> 'i' AND l.lanname NOT IN ('c', 'internal'))
    -- A sequence that is looked up for each row leaves no dependency, and may be any table's.
    OR EXISTS (SELECT FROM pg_attrdef WHERE adrelid = c.oid AND pg_get_expr(adbin, adrelid) ~ 'nextval[(][^'']'),
  'Reactions', ARRAY(
    SELECT json_build_object('Object', object, 'Name', name, 'Mode', mode) FROM (
      SELECT 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND NOT starts_with(tgname, '_weir_')
      UNION ALL SELECT 'RULE', rulename, ev_enabled FROM pg_rewrite WHERE ev_class = c.oid) r (object, name, mode)
    WHERE mode <> 'D' ORDER BY object, name),
  'Cascades', ARRAY(
    SELECT json_build_object('Name', k.conname, 'OnDelete', k.confdeltype <> 'a') FROM pg_constraint k
    WHERE k.oid IN (SELECT tgconstraint FROM pg_trigger WHERE tgrelid = c.oid) AND k.confrelid = c.oid
      AND (k.confdeltype <> 'a' OR k.confupdtype <> 'a') ORDER BY k.conname, k.oid),
  'Deferred', ARRAY(
    SELECT DISTINCT format('%s.%I', k.connamespace::regnamespace, k.conname) FROM pg_trigger JOIN pg_constraint k ON k.oid = tgconstraint
    WHERE tgrelid = c.oid AND tginitdeferred ORDER BY 1),

  'Journaled', (SELECT count(*) = 2 FROM pg_trigger WHERE tgrelid = c.oid AND tgname IN ('_weir_undo_', '_weir_truncate_') AND tgenabled IN ('O', 'A')),
  'Identity', CASE WHEN c.relreplident <> 'd' OR NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate) THEN c.relreplident END,
  'Owned', pg_has_role(c.relowner, 'USAGE'),
  'MayRead', has_table_privilege(c.oid, 'SELECT'),
  'MayWrite', has_any_column_privilege(c.oid, 'INSERT, UPDATE') OR has_table_privilege(c.oid, 'DELETE'),
  'MayRestore', has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'DELETE'),
  'MayTrigger', has_table_privilege(c.oid, 'TRIGGER'),
  'RowSecurity', row_security_active(c.oid))
FROM member JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (
  -- What its defaults, checks and domains depend on.
  SELECT array_agg(refobjid) FILTER (WHERE refclassid = 'pg_class'::regclass) AS relations,
    array_agg(refobjid) FILTER (WHERE refclassid = 'pg_proc'::regclass) AS functions
  FROM (
    SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = c.oid
    UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c'
    UNION ALL SELECT 'pg_type'::regclass, atttypid FROM pg_attribute WHERE attrelid = c.oid AND atttypid >= 16384
    UNION ALL SELECT k.tableoid, k.oid FROM pg_attribute JOIN pg_constraint k ON contypid = atttypid WHERE attrelid = c.oid AND atttypid >= 16384
  ) part (classid, objid), LATERAL (SELECT * FROM pg_depend d WHERE d.classid = part.classid AND d.objid = part.objid OFFSET 0) d) uses
ORDER BY n.nspname, c.relname
