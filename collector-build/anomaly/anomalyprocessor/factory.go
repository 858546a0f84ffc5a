// Package anomalyprocessor scores whole traces, and either annotates them all or
// passes on only those worth keeping.
package anomalyprocessor

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/processor"

	"oddtrace.invalid/anomaly/internal/core"
	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

// NewFactory returns the factory of the `anomaly` processor.
func NewFactory() processor.Factory {
	return processor.NewFactory(
		component.MustNewType("anomaly"),
		func() component.Config { return &Config{} },
		processor.WithTraces(createTraces, component.StabilityLevelAlpha),
	)
}

func createTraces(_ context.Context, set processor.Settings, cfg component.Config, next consumer.Traces) (processor.Traces, error) {
	sampler, err := core.New(core.Settings{
		TelemetrySettings: set.TelemetrySettings,
		Kind:              component.KindProcessor,
		ID:                set.ID,
		FrontEnd:          liboddtrace.ByMode,
		Keys:              cfg.(*Config).Keys,
		Kept:              next,
	})
	if err != nil {
		return nil, err
	}
	return sampler, nil
}
