package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/weir-data/weir/pkg/span"
)

// progress is the blocks of one dataset that have passed.
type progress struct {
	Dataset string   `json:"dataset"`
	Passed  span.Set `json:"passed"`
}

// loadProgress starts afresh if there is no file, or it is of another dataset.
func loadProgress(path, dataset string) (progress, error) {
	var saved progress
	text, err := os.ReadFile(path)
	switch {
	case path == "" || errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0:
	case err != nil:
		return saved, fmt.Errorf("--checkpoint: %w", err)
	case json.Unmarshal(text, &saved) != nil || saved.Dataset == "":
		return progress{}, fmt.Errorf("--checkpoint %s is not a checkpoint: name a file that does not exist yet", path)
	case saved.Dataset == dataset:
		return progress{dataset, span.Union(saved.Passed...)}, nil
	}
	return progress{Dataset: dataset}, nil
}

// save does not sync: a checkpoint that a crash empties costs only checking again.
func (p progress) save(path string) error {
	if path == "" {
		return nil
	}
	text, err := json.Marshal(p)
	if err == nil {
		err = os.WriteFile(path+".new", text, 0o600)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		return fmt.Errorf("--checkpoint: %w", err)
	}
	return nil
}
