// Package anomalyconnector scores whole traces, and routes the kept and the
// dropped ones to separate pipelines.
package anomalyconnector

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pipeline"
	"go.uber.org/zap"

	"oddtrace.invalid/anomaly/internal/core"
)

// NewFactory returns the factory of the `anomaly` connector.
func NewFactory() connector.Factory {
	return connector.NewFactory(
		component.MustNewType("anomaly"),
		func() component.Config { return &Config{} },
		connector.WithTracesToTraces(createTracesToTraces, component.StabilityLevelAlpha),
	)
}

func createTracesToTraces(_ context.Context, set connector.Settings, config component.Config, next consumer.Traces) (connector.Traces, error) {
	cfg := config.(*Config)
	router, ok := next.(connector.TracesRouterAndConsumer)
	if !ok {
		return nil, errors.New("the next consumer cannot route to pipelines")
	}
	keptIDs := cfg.Kept
	for _, id := range router.PipelineIDs() {
		switch {
		case slices.Contains(cfg.Kept, id), slices.Contains(cfg.Dropped, id):
		case len(cfg.Kept) == 0:
			keptIDs = append(keptIDs, id)
		default:
			set.Logger.Warn("A pipeline is in neither `kept` nor `dropped`, and gets nothing from this connector", zap.Stringer("pipeline", id))
		}
	}

	kept, err := consumerFor(router, keptIDs)
	if err != nil {
		return nil, fmt.Errorf("kept: %w", err)
	}
	var dropped consumer.Traces
	if len(cfg.Dropped) > 0 {
		if dropped, err = consumerFor(router, cfg.Dropped); err != nil {
			return nil, fmt.Errorf("dropped: %w", err)
		}
	}

	sampler, err := core.New(core.Settings{
		TelemetrySettings: set.TelemetrySettings,
		Kind:              component.KindConnector,
		ID:                set.ID,
		FrontEnd:          cfg.frontEnd(),
		Keys:              cfg.Keys,
		Kept:              kept,
		Dropped:           dropped,
	})
	if err != nil {
		return nil, err
	}
	return sampler, nil
}

func consumerFor(router connector.TracesRouterAndConsumer, ids []pipeline.ID) (consumer.Traces, error) {
	if len(ids) == 0 {
		return nil, errors.New("needs at least one pipeline")
	}
	for i, id := range ids {
		if slices.Contains(ids[:i], id) {
			return nil, fmt.Errorf("pipeline %q is listed twice", id)
		}
		if !slices.Contains(router.PipelineIDs(), id) {
			return nil, fmt.Errorf("%q is not a traces pipeline with this connector among its receivers", id)
		}
	}
	return router.Consumer(ids...)
}
