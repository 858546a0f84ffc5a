package anomalyprocessor

import (
	"go.opentelemetry.io/collector/confmap"

	"oddtrace.invalid/anomaly/internal/core"
	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

// Config is the processor's configuration; docs/configuration.md lists its keys.
type Config struct {
	// Keys go to the engine as written, so that defaults and checks exist once.
	Keys map[string]any `mapstructure:",remain"`
}

// Unmarshal implements confmap.Unmarshaler.
func (c *Config) Unmarshal(conf *confmap.Conf) error {
	return core.Unmarshal(conf, c, &c.Keys)
}

// Validate names the key at fault. It loads the library and the model.
func (c *Config) Validate() error {
	return core.Validate(c.Keys, liboddtrace.ByMode)
}
