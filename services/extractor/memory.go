package extractor

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"google.golang.org/protobuf/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/segment"
)

// The spool's side files.
const (
	identityFile = "identity"
	ledgerFile   = "ledger"
)

// identity says who a spool is, and what its segments were encoded for.
type identity struct {
	Owner      string            `json:"owner"`
	DatasetID  string            `json:"dataset_id"`
	Database   loaderv1.Database `json:"database"`
	ModuleHash string            `json:"module_hash"`
	Layout     string            `json:"layout"`
	// Chain is the names of the chain that its blocks are of, if it has any. Format 1 has neither this nor LayoutRules.
	Chain       []string `json:"chain,omitempty"`
	LayoutRules uint32   `json:"layout_rules"`
}

// memory is what a spool keeps besides segments.
type memory struct {
	spool  *segment.Spool
	dir    string
	module Module
	// schema is the module's tables as the dataset has them. It is nil until the spool has a dataset.
	schema *schema.Schema
	identity
	// unsaved is set while the identity knows more than its file.
	unsaved bool
	// former is the dataset of the spool's other lanes, which counts while this one has none.
	former string
	// ledger is the dataset as last seen, which lets a run start without its loader. It may be nil.
	ledger *ledger.Ledger
}

// readMemory reads the spool's memory, and refuses a spool that holds another module's rows.
func readMemory(spool *segment.Spool, c Config) (*memory, error) {
	m := &memory{spool: spool, dir: c.Spool.Dir, module: c.Module}
	stored, err := spool.ReadFile(identityFile)
	if err == nil {
		err = json.Unmarshal(stored, &m.identity)
	}
	if isLost(err) {
		if spool.Len() > 0 {
			c.Log.Warn("the spool no longer says which dataset it is for, so its blocks will be streamed again", "spool", m.dir, "error", err)
		}
		m.Owner = rand.Text()
		err = spool.Remove(spool.Entries()...)
	}
	if err != nil {
		return nil, err
	}

	hash, chain := c.Module.Identity.GetHash(), ledger.ModuleFromProto(c.Module.Identity).ChainNames()
	if m.ModuleHash != hash || m.derive(m.LayoutRules, m.Layout) != nil || !ledger.MayBeOneChain(m.Chain, chain) {
		if n := spool.Len(); n > 0 {
			return nil, fmt.Errorf("spool %s holds %d segments of another module, version or chain (hash %s, chain %q): "+
				"run that one until they are loaded, use another --spool-dir, or delete the spool", m.dir, n, m.ModuleHash, m.Chain)
		}
		m.identity = identity{Owner: m.Owner, DatasetID: m.DatasetID, ModuleHash: hash, Chain: chain}
		return m, nil
	}

	if len(m.Chain) == 0 && len(chain) > 0 {
		// Only the dataset can say whether this is its chain, so the run does not start without it.
		m.Chain, m.unsaved = chain, true
		return m, nil
	}
	var seen loaderv1.Dataset
	if stored, err = spool.ReadFile(ledgerFile); err == nil && proto.Unmarshal(stored, &seen) == nil && seen.GetId() == m.DatasetID {
		m.ledger = ledger.FromProto(&seen)
	}
	return m, nil
}

// identityOf returns what a spool that is not open says of itself, if anything.
func identityOf(dir string) (id identity) {
	if stored, err := segment.ReadSideFile(dir, identityFile); err == nil {
		_ = json.Unmarshal(stored, &id) // It then says nothing.
	}
	return id
}

// OwnerOf returns who has written from a spool, or nothing if it is new.
func OwnerOf(dir string) string { return identityOf(dir).Owner }

func isLost(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, segment.ErrDamaged)
}

// derive makes the module's tables by some rules, and fails unless they have that fingerprint.
func (m *memory) derive(rules uint32, fingerprint string) (err error) {
	m.module.Rules = max(int(rules), schema.FirstRules)
	if m.schema, err = m.module.Schema(); err == nil && m.schema.Layout.Fingerprint() != fingerprint {
		err = errors.New("the loader makes other tables of this module than this extractor does: run the same release of Weir for both")
	}
	return err
}

// bind ties the spool to dataset. One that is in use cannot change its dataset.
func (m *memory) bind(dataset *loaderv1.Dataset, inUse bool) error {
	same := dataset.GetId() == m.DatasetID && dataset.GetLayout() == m.Layout
	if same && !m.unsaved {
		return nil
	}
	if !same && inUse {
		return fmt.Errorf("spool %s was filled for another dataset than the one now in schema %q, which was dropped or is in another database: "+
			"use another --spool-dir, or delete the spool", m.dir, dataset.GetSchema())
	}
	if err := m.derive(dataset.GetLayoutRules(), dataset.GetLayout()); err != nil {
		return err
	}
	bound := m.identity
	bound.DatasetID, bound.Database = dataset.GetId(), dataset.GetDatabase()
	bound.Layout, bound.LayoutRules = dataset.GetLayout(), dataset.GetLayoutRules()
	stored, err := json.Marshal(bound)
	if err != nil {
		return err
	}
	if err := m.spool.WriteFile(identityFile, stored, true); err != nil {
		return err
	}
	m.identity, m.unsaved = bound, false
	return nil
}

// save is not synced: if it is lost, the next run asks the loader.
func (m *memory) save() error {
	seen := &loaderv1.Dataset{Id: m.ledger.ID, LowestBlock: m.ledger.Lowest, Limits: m.ledger.Limits.Proto()}
	for _, r := range m.ledger.Ranges {
		seen.Ranges = append(seen.Ranges, r.Proto())
	}
	stored, err := proto.Marshal(seen)
	if err != nil {
		return err
	}
	return m.spool.WriteFile(ledgerFile, stored, false)
}
