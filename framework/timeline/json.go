package timeline

import (
	"encoding/json"
	"fmt"
	"os"
)

// Format is the version of the saved form that this code writes.
const Format = 1

// Save writes t as JSON.
func (t Timeline) Save(path string) error {
	data, err := json.MarshalIndent(t, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// Load reads a saved timeline.
func Load(path string) (Timeline, error) {
	var t Timeline
	data, err := os.ReadFile(path)
	if err != nil {
		return t, err
	}
	if err := json.Unmarshal(data, &t); err != nil {
		return t, fmt.Errorf("%s is not a timeline: %w", path, err)
	}
	if t.Format != Format {
		return t, fmt.Errorf("%s has format %d, and this release reads format %d", path, t.Format, Format)
	}
	return t, nil
}
