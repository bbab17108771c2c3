package schema

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Leeway says where a value that would stop a run is stored all the same. It has no effect on the layout, so a
// dataset may be given more at any time. A column is named as TABLE.COLUMN, and includes all its members.
type Leeway struct {
	// LossyText are the columns whose text need not be UTF-8, and LossyFields the fields, wherever they are stored.
	LossyText   []string
	LossyFields []protoreflect.FullName
	// Unbounded are the columns that take whatever their own database holds, and not only what every database does.
	Unbounded []string
}

// Path names one of the table's columns as a Leeway does.
func (t Table) Path(c Column) string { return t.Name + "." + c.Name }

// spelledAs returns the leeway with each column named exactly as in the layout.
func (l Leeway) spelledAs(layout Layout) (_ Leeway, err error) {
	if l.LossyText, err = layout.paths(l.LossyText); err != nil {
		return l, fmt.Errorf("--lossy-text: %w", err)
	}
	if l.Unbounded, err = layout.paths(l.Unbounded); err != nil {
		return l, fmt.Errorf("--unbounded: %w", err)
	}
	return l, nil
}

func (l Layout) paths(typed []string) (paths []string, err error) {
	paths = make([]string, len(typed))
	for i, name := range typed {
		if paths[i], err = l.path(name); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// path takes any letter case where that leaves no doubt, since PostgreSQL shows some names in lower case.
func (l Layout) path(typed string) (string, error) {
	var alike []string
	for _, t := range l.Tables {
		for _, c := range t.Columns {
			switch path := t.Path(c); {
			case path == typed:
				return path, nil
			case strings.EqualFold(path, strings.TrimSpace(typed)):
				alike = append(alike, path)
			}
		}
	}
	switch len(alike) {
	case 0:
		return "", fmt.Errorf("there is no column %q: write TABLE.COLUMN, with names that `weir setup --print` shows and no member of an inline message", typed)
	case 1:
		return alike[0], nil
	}
	return "", fmt.Errorf("%q could be %s: write it as one of them", typed, strings.Join(alike, " or "))
}
