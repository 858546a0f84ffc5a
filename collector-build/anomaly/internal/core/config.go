package core

import (
	"encoding/json"
	"fmt"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/zap"

	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

// config is the few keys that Go acts on. The engine has the defaults and checks for all keys.
type config struct {
	Mode            string       `json:"mode"`
	MetadataKeys    []string     `json:"metadata_keys"`
	BaselineStorage string       `json:"baseline_storage"`
	Rules           []ruleConfig `json:"rules"`

	encoded []byte // every key, for the engine
	storage *component.ID
}

type ruleConfig struct {
	Name string `json:"name"`
	When string `json:"when"`
}

// Unmarshal decodes conf into a Config whose field keys is tagged ",remain". Alone, that tag
// would leave confmap's own wrapper around each nested value that came from ${...}.
func Unmarshal(conf *confmap.Conf, cfg any, keys *map[string]any) error {
	if err := conf.Unmarshal(cfg); err != nil {
		return err
	}
	plain := conf.ToStringMap()
	for key := range *keys {
		(*keys)[key] = plain[key]
	}
	return nil
}

// Validate checks the keys that all front ends share, and loads the library and the model.
func Validate(keys map[string]any, frontEnd liboddtrace.FrontEnd) error {
	cfg, err := parseConfig(keys, frontEnd)
	if err != nil {
		return err
	}
	_, err = newRules(cfg.Rules, component.TelemetrySettings{Logger: zap.NewNop(), MeterProvider: noop.NewMeterProvider()})
	return err
}

func parseConfig(keys map[string]any, frontEnd liboddtrace.FrontEnd) (cfg config, err error) {
	// Key by key, so that a value JSON cannot hold (.nan) is reported with its key.
	fields := make(map[string]json.RawMessage, len(keys))
	for key, value := range keys {
		if fields[key], err = json.Marshal(value); err != nil {
			return cfg, fmt.Errorf("%s: %w", key, err)
		}
	}
	if cfg.encoded, err = json.Marshal(fields); err != nil {
		return cfg, err
	}
	if err = liboddtrace.CheckConfig(cfg.encoded, frontEnd); err != nil {
		return cfg, err
	}
	if err = json.Unmarshal(cfg.encoded, &cfg); err != nil {
		return cfg, err
	}
	if cfg.BaselineStorage != "" {
		cfg.storage = new(component.ID)
		if err = cfg.storage.UnmarshalText([]byte(cfg.BaselineStorage)); err != nil {
			return cfg, fmt.Errorf("baseline_storage: %w", err)
		}
	}
	return cfg, nil
}
