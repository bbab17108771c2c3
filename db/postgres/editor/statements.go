package editor

import (
	"fmt"
	"strings"

	"github.com/weir-data/weir/pkg/edits"
)

// form is how a statement gets its values.
type form struct {
	// set takes an array of texts for each slot, and else it takes one edit's values.
	set bool
	// folded says that some sums are of several edits.
	folded bool
}

func (f form) value(i int, s slot) string {
	cast := s.Base
	if s.operand {
		cast = "numeric"
	}
	if f.set {
		return fmt.Sprintf("v.c%d::%s", i, cast)
	}
	return fmt.Sprintf("$%d::%s", i+1, cast)
}

// list joins what each gives for the slots, where that is not empty.
func (s *shape) list(separator string, each func(int, slot) string) string {
	var items []string
	for i, slot := range s.slots {
		if item := each(i, slot); item != "" {
			items = append(items, item)
		}
	}
	return strings.Join(items, separator)
}

func (s *shape) columns() string {
	return s.list(", ", func(_ int, s slot) string { return quote(s.Name) })
}

func (s *shape) source() string {
	return fmt.Sprintf("unnest(%s) v (%s)",
		s.list(", ", func(i int, _ slot) string { return fmt.Sprintf("$%d::text[]", i+1) }),
		s.list(", ", func(i int, _ slot) string { return fmt.Sprintf("c%d", i) }))
}

func (s *shape) filter(f form) string {
	return s.list(" AND ", func(i int, s slot) string {
		if !s.key {
			return ""
		}
		return fmt.Sprintf("t.%s::%s = %s", quote(s.Name), s.Base, f.value(i, s))
	})
}

func (s *shape) statement(operation edits.Operation, f form) string {
	var from string
	switch operation {
	case edits.Insert:
		return s.insert(f)
	case edits.Upsert:
		key := s.list(", ", func(_ int, s slot) string {
			if !s.key {
				return ""
			}
			return quote(s.Name)
		})
		excluded := func(_ int, s slot) string { return "excluded." + quote(s.Name) }
		return fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s", s.insert(f), key, s.assignments(f, excluded))
	case edits.Update:
		if f.set {
			from = " FROM " + s.source()
		}
		return fmt.Sprintf("UPDATE %s t SET %s%s WHERE %s", s.table.Quoted, s.assignments(f, f.value), from, s.filter(f))
	default:
		if f.set {
			from = " USING " + s.source()
		}
		return fmt.Sprintf("DELETE FROM %s t%s WHERE %s", s.table.Quoted, from, s.filter(f))
	}
}

// insert takes a value for an identity column, as COPY does.
func (s *shape) insert(f form) string {
	head := fmt.Sprintf("INSERT INTO %s AS t (%s) OVERRIDING SYSTEM VALUE ", s.table.Quoted, s.columns())
	switch {
	case len(s.slots) == 0:
		return "INSERT INTO " + s.table.Quoted + " DEFAULT VALUES"
	case f.set:
		return head + "SELECT " + s.list(", ", f.value) + " FROM " + s.source()
	}
	return head + "VALUES (" + s.list(", ", f.value) + ")"
}

// exists selects a row if an edit's key has one. It takes all the edit's values.
func (s *shape) exists() string {
	return fmt.Sprintf("SELECT %s FROM %s t WHERE %s LIMIT 1", s.list(", ", form{}.value), s.table.Quoted, s.filter(form{}))
}

func (s *shape) assignments(f form, value func(int, slot) string) string {
	return s.list(", ", func(i int, s slot) string {
		stored, result := "t."+quote(s.Name), value(i, s)
		switch s.merge {
		case edits.Set:
		case edits.SetIfNull:
			result = fmt.Sprintf("coalesce(%s, %s)", stored, result)
		case edits.Max:
			result = fmt.Sprintf("greatest(%s::numeric, %s::numeric)", stored, result)
		case edits.Min:
			result = fmt.Sprintf("least(%s::numeric, %s::numeric)", stored, result)
		case edits.Add:
			result = fmt.Sprintf("coalesce(%s::numeric, 0) + %s::numeric", stored, result)
			if f.folded && s.half != nil {
				// A sum on the way may have overflowed. Twice the stored value surely does, and has the edits sent singly.
				result = fmt.Sprintf("CASE WHEN abs(%[1]s::numeric) > %[2]s THEN 2 * %[1]s::numeric ELSE %[3]s END", stored, s.half, result)
			}
		default:
			return ""
		}
		return quote(s.Name) + " = " + result
	})
}
