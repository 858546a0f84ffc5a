// Package anomalyreceiver serves OTLP traces and samples them before they are
// decoded, so that only kept traces cost the Collector anything.
package anomalyreceiver

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"

	"oddtrace.invalid/anomaly/internal/core"
	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

// NewFactory returns the factory of the `anomaly_otlp` receiver.
func NewFactory() receiver.Factory {
	return receiver.NewFactory(
		component.MustNewType("anomaly_otlp"),
		createDefaultConfig,
		receiver.WithTraces(createTraces, component.StabilityLevelAlpha),
	)
}

func createTraces(_ context.Context, set receiver.Settings, config component.Config, next consumer.Traces) (receiver.Traces, error) {
	cfg := config.(*Config)
	sampler, err := core.New(core.Settings{
		TelemetrySettings: set.TelemetrySettings,
		Kind:              component.KindReceiver,
		ID:                set.ID,
		FrontEnd:          liboddtrace.KeptOnly,
		Keys:              cfg.Keys,
		Kept:              next,
	})
	if err != nil {
		return nil, err
	}
	return &otlpReceiver{set: set, protocols: cfg.Protocols, sampler: sampler}, nil
}
