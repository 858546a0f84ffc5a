package anomalyprocessor

import (
	"oddtrace.invalid/anomaly/internal/core"
	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

// Config is the processor's configuration; docs/configuration.md lists its keys.
type Config struct {
	// Keys go to the engine as written, so that defaults and checks exist once.
	Keys map[string]any `mapstructure:",remain"`
}

// Validate names the key at fault. It loads the library and the model.
func (c *Config) Validate() error {
	return core.Validate(c.Keys, liboddtrace.ByMode)
}
