package anomalyconnector

import (
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/pipeline"

	"oddtrace.invalid/anomaly/internal/core"
	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

// Config is the connector's configuration; docs/configuration.md lists its keys.
type Config struct {
	// Kept lists the pipelines for kept traces. By default, those that receive
	// from the connector and are not in Dropped.
	Kept []pipeline.ID `mapstructure:"kept"`
	// Dropped lists the pipelines for all other traces. By default they are discarded.
	Dropped []pipeline.ID `mapstructure:"dropped"`
	// Keys go to the engine as written, so that defaults and checks exist once.
	Keys map[string]any `mapstructure:",remain"`
}

// Unmarshal implements confmap.Unmarshaler.
func (c *Config) Unmarshal(conf *confmap.Conf) error {
	return core.Unmarshal(conf, c, &c.Keys)
}

// Validate names the key at fault. It loads the library and the model.
func (c *Config) Validate() error {
	return core.Validate(c.Keys, c.frontEnd())
}

func (c *Config) frontEnd() liboddtrace.FrontEnd {
	if len(c.Dropped) == 0 {
		return liboddtrace.KeptOnly
	}
	return liboddtrace.KeptAndDropped
}
