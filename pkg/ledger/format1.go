package ledger

import (
	"encoding/json"
	"strings"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/schema"
)

// firstOrigin is that of the blocks which format 1 holds or has spooled. It recorded none.
var firstOrigin = Origin{Rules: 1}

// Upgrade gives a dataset of any format what this one has.
func (d *Dataset) Upgrade() {
	*d = d.Begun()
	d.LayoutRules = max(d.LayoutRules, schema.FirstRules)
}

// Upgraded returns a record of any format as this one has it.
func (r Range) Upgraded() Range {
	if len(r.Stretches) == 0 {
		r.Stretches = r.Stretches.plus(Stretch{Span: r.Held(), Origin: firstOrigin})
	}
	return r
}

// UnmarshalJSON reads a module of any format. In place of a recipe, format 1 has the flags that were typed.
func (m *Module) UnmarshalJSON(text []byte) error {
	type plain Module
	stored := struct {
		*plain
		Settings map[string]string
	}{plain: (*plain)(m)}
	if err := json.Unmarshal(text, &stored); err != nil || m.Recipe != nil {
		return err
	}
	typed := stored.Settings
	m.Recipe = &loaderv1.Recipe{
		PackageFile: typed["package"], Chain: typed["chain"], Network: typed["network"], BytesEncoding: typed["bytes-encoding"],
		ProtoFile: typed["proto-file-override"], FormerList: typed["pools"],
		Params: strings.FieldsFunc(typed["params"], func(r rune) bool { return r == '\n' }),
	}
	// It also took a package's default network for the chain, which is often wrong.
	if typed["network"]+typed["chain"] == "" && m.Package != "pool-state" {
		m.Chain = ""
	}
	return nil
}
