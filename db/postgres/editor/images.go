package editor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// images is what the journal has of one table in one block, and how that fits the table as it is now.
type images struct {
	header
	table   *table
	journal string
	// kept are the columns that the images have a value for, and places where those are. added are the others.
	kept, added []*column
	places      []int
	// keyed says that the primary key finds a row.
	keyed bool
}

// imagesOf reports false for a table that has been dropped.
func (c *Catalog) imagesOf(h header) (_ images, exists bool) {
	// A name outlives a dump and a table that is swapped for its copy. An OID outlives a rename.
	m := images{header: h, table: c.byOID[h.Relation], journal: qualify(c.schema, journalName)}
	if i := slices.IndexFunc(c.tables, func(t *table) bool { return t.journalName() == h.Name }); i >= 0 {
		m.table = c.tables[i]
	}
	if m.table == nil {
		return m, false
	}
	m.keyed = len(m.table.key) > 0
	for _, col := range m.table.Columns {
		switch place := m.placeOf(col); {
		case col.Generated:
			m.keyed = m.keyed && !col.InKey
		case place < 0:
			m.added, m.keyed = append(m.added, col), m.keyed && !col.InKey
		default:
			m.kept, m.places = append(m.kept, col), append(m.places, place)
		}
	}
	return m, true
}

// placeOf finds a column in the images by its number if it was there then, and else by a name that no other has kept.
func (m images) placeOf(c *column) int {
	byName := slices.Index(m.Columns, c.Name)
	// A dump closes the gaps that dropped columns have left, and may give a table its OID again.
	fillsGap := func(c *column) bool {
		place, found := slices.BinarySearch(m.Numbers, c.Number)
		return !found && place < len(m.Numbers)
	}
	if m.table.OID != m.Relation || slices.ContainsFunc(m.table.Columns, fillsGap) {
		return byName
	}
	if place := slices.Index(m.Numbers, c.Number); place >= 0 {
		return place
	}
	if byName >= 0 && slices.ContainsFunc(m.table.Columns, func(other *column) bool { return other.Number == m.Numbers[byName] }) {
		return -1
	}
	return byName
}

func each(columns []*column, format func(*column) string) string {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = format(c)
	}
	return strings.Join(items, ", ")
}

// net selects each image that the block added or removed on balance, as copies, places, and c1 and so on by the columns' numbers.
func (m images) net() string {
	// The server reads the image of a table that has the same columns. Others are taken apart here.
	parsed := "image::" + m.table.Quoted
	value := func(c *column) string { return "(r)." + quote(c.Name) }
	if !m.hasSameColumns() {
		parsed = `ARRAY(SELECT CASE WHEN field[1] IS NULL THEN nullif(field[2], '') ELSE regexp_replace(field[1], E'(["\\\\])\\1', E'\\1', 'g') END
			FROM regexp_matches(image, '[(,](?:"((?:[^"]|"")*)"|([^,)"]*))', 'g') WITH ORDINALITY f (field, place) ORDER BY place)`
		value = func(c *column) string { return fmt.Sprintf("r[%d]::%s", m.places[slices.Index(m.kept, c)]+1, c.Base) }
	}
	columns := each(m.kept, func(c *column) string { return fmt.Sprintf("%s AS c%d", value(c), c.Number) })
	return fmt.Sprintf(`SELECT %s FROM (
		SELECT sum(copies) AS copies, array_agg(place) AS places, %s AS r FROM %s
		WHERE block = %d AND relation = %d GROUP BY image HAVING sum(copies) <> 0 OFFSET 0) summed`,
		strings.TrimSuffix("copies, places, "+columns, ", "), parsed, m.journal, m.Block, m.Relation)
}

func (m images) hasSameColumns() bool {
	return slices.EqualFunc(m.table.Columns, m.Columns, func(c *column, name string) bool { return c.Name == name && m.placeOf(c) == c.index })
}

// asText is a stored row t and an image n, in forms that are equal if they have the same values, of any type.
func (m images) asText() (stored, image string) {
	return "ROW(" + each(m.kept, func(c *column) string { return "t." + quote(c.Name) }) + `)::text COLLATE "C"`,
		"ROW(" + each(m.kept, func(c *column) string { return fmt.Sprintf("n.c%d::%s", c.Number, c.Type) }) + `)::text COLLATE "C"`
}

// found selects as many rows equal to each added image of net as the block added. If they
// are in place, it looks only where the block left them, and else it reads the whole table.
func (m images) found(net string, inPlace bool) string {
	stored, image := m.asText()
	var where string
	if inPlace {
		where = fmt.Sprintf("WHERE t.ctid = ANY (ARRAY(SELECT unnest(places) FROM %s))", net)
	}
	return fmt.Sprintf(`SELECT ctid FROM (
		SELECT t.ctid, wanted.copies, row_number() OVER (PARTITION BY wanted.text) AS nth
		FROM ONLY %s t JOIN (SELECT %s AS text, sum(copies) AS copies FROM %s n WHERE copies > 0 GROUP BY 1) wanted ON %s = wanted.text %s
		) equal WHERE nth <= copies`, m.table.Quoted, image, net, stored, where)
}

// areInPlace reports whether the rows that the block added to a table with no key are still where it left them.
func (m images) areInPlace(ctx context.Context, tx pgx.Tx) (inPlace bool, err error) {
	if !m.keyed {
		err = tx.QueryRow(ctx, fmt.Sprintf(`WITH _weir_net AS MATERIALIZED (%s)
			SELECT count(*) = (SELECT coalesce(sum(copies), 0) FROM _weir_net WHERE copies > 0) FROM (%s) found`, m.net(), m.found("_weir_net", true))).Scan(&inPlace)
	}
	return inPlace, err
}

// steps are the parts of a WITH that delete what the block added, and then insert what it removed.
func (m images) steps(prefix string, inPlace bool) []string {
	net, gone := prefix+"_net", prefix+"_gone"
	name := func(c *column) string { return quote(c.Name) }
	sameKey := "(" + each(m.table.key, func(c *column) string { return "t." + name(c) + "::" + c.Base }) + ") = (" +
		each(m.table.key, func(c *column) string { return fmt.Sprintf("n.c%d::%s", c.Number, c.Base) }) + ")"
	filter := fmt.Sprintf("USING %s n WHERE n.copies > 0 AND %s", net, sameKey)
	if !m.keyed {
		filter = fmt.Sprintf("WHERE t.ctid = ANY (ARRAY(%s))", m.found(net, inPlace))
	}
	steps := []string{
		fmt.Sprintf("%s AS MATERIALIZED (%s)", net, m.net()),
		fmt.Sprintf("%s AS (DELETE FROM ONLY %s t %s RETURNING t.*)", gone, m.table.Quoted, filter),
	}
	insert := func(columns []*column, join, condition string) {
		values := each(columns, func(c *column) string {
			if slices.Contains(m.added, c) {
				return "t." + name(c)
			}
			return fmt.Sprintf("n.c%d", c.Number)
		})
		target := m.table.Quoted
		if len(columns) > 0 {
			target += " (" + each(columns, name) + ")"
		}
		// Counting the deleted rows has them all go first.
		steps = append(steps, fmt.Sprintf(`%s_back%d AS (INSERT INTO %s OVERRIDING SYSTEM VALUE SELECT %s FROM %s n %s, generate_series(1, -n.copies)
			WHERE n.copies < 0 AND (SELECT count(*) FROM %s) >= 0 %s)`, prefix, len(steps), target, values, net, join, gone, condition))
	}
	if len(m.added) == 0 || !m.keyed {
		insert(m.kept, "", "")
		return steps
	}
	// In a column that has been added since, a row that is still there keeps its value. One that comes back gets the default.
	insert(slices.Concat(m.kept, m.added), fmt.Sprintf("JOIN %s t ON %s", gone, sameKey), "")
	insert(m.kept, "", fmt.Sprintf("AND NOT EXISTS (SELECT FROM %s t WHERE %s)", gone, sameKey))
	return steps
}
