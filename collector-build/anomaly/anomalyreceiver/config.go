package anomalyreceiver

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configgrpc"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configtls"
	"go.opentelemetry.io/collector/confmap"

	"oddtrace.invalid/anomaly/internal/core"
	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

// Config is the receiver's configuration; docs/configuration.md lists its keys.
type Config struct {
	Protocols Protocols `mapstructure:"protocols"`
	// Keys go to the engine as written, so that defaults and checks exist once.
	Keys map[string]any `mapstructure:",remain"`
}

// Protocols is the `otlp` receiver's key of that name, for traces only.
type Protocols struct {
	GRPC configoptional.Optional[configgrpc.ServerConfig] `mapstructure:"grpc"`
	HTTP configoptional.Optional[HTTPConfig]              `mapstructure:"http"`
}

// HTTPConfig configures OTLP/HTTP.
type HTTPConfig struct {
	ServerConfig  confighttp.ServerConfig `mapstructure:",squash"`
	TracesURLPath URLPath                 `mapstructure:"traces_url_path"`
}

// URLPath is an absolute path.
type URLPath string

// UnmarshalText keeps the path of a URL, and supplies its leading slash.
func (p *URLPath) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(string(text))
	if err != nil {
		return fmt.Errorf("not a URL path: %w", err)
	}
	*p = URLPath("/" + strings.TrimPrefix(parsed.Path, "/"))
	return nil
}

// Unmarshal implements confmap.Unmarshaler.
func (c *Config) Unmarshal(conf *confmap.Conf) error {
	return core.Unmarshal(conf, c, &c.Keys)
}

// Validate names the key at fault. It loads the library and the model.
func (c *Config) Validate() error {
	if !c.Protocols.GRPC.HasValue() && !c.Protocols.HTTP.HasValue() {
		return errors.New("protocols: needs grpc, http or both")
	}
	return core.Validate(c.Keys, liboddtrace.KeptOnly)
}

// The defaults are the `otlp` receiver's, so that one can replace the other.
func createDefaultConfig() component.Config {
	grpc := configgrpc.NewDefaultServerConfig()
	grpc.NetAddr.Endpoint = "localhost:4317"
	grpc.ReadBufferSize = 512 << 10

	http := confighttp.NewDefaultServerConfig()
	http.NetAddr.Endpoint = "localhost:4318"
	http.TLS = configoptional.None[configtls.ServerConfig]()
	http.ReadHeaderTimeout, http.WriteTimeout = 0, 0

	return &Config{Protocols: Protocols{
		GRPC: configoptional.Default(grpc),
		HTTP: configoptional.Default(HTTPConfig{ServerConfig: http, TracesURLPath: "/v1/traces"}),
	}}
}
