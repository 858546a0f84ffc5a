package core

import (
	"context"
	"fmt"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlspan"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/ottlfuncs"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"
)

type (
	spanContext   = *ottlspan.TransformContext
	spanCondition = *ottl.Condition[spanContext]
)

type rule struct {
	when     spanCondition
	failures *throttledLog
}

// rules finds each span's first matching rule. What a match means is up to the engine.
type rules []rule

func newRules(configs []ruleConfig, set component.TelemetrySettings) (rules, error) {
	if len(configs) == 0 {
		return nil, nil
	}
	parser, err := newConditionParser(set)
	if err != nil {
		return nil, err
	}
	parsed := make(rules, len(configs))
	for i, cfg := range configs {
		// As in tail_sampling, a path with no context belongs to the span.
		const prependContext = true
		when, err := parser.ParseConditionsWithContext(ottlspan.ContextName, ottl.NewConditionsGetter([]string{cfg.When}), prependContext)
		if err != nil {
			return nil, fmt.Errorf("rules[%d].when: %w", i, err)
		}
		parsed[i] = rule{when: when, failures: newThrottledLog(set.Logger.With(zap.String("rule", cfg.Name)))}
	}
	return parsed, nil
}

func newConditionParser(set component.TelemetrySettings) (*ottl.ParserCollection[spanCondition], error) {
	functions := ottlfuncs.StandardConverters[spanContext]()
	isRootSpan := ottlfuncs.NewIsRootSpanFactory()
	functions[isRootSpan.Name()] = isRootSpan
	parser, err := ottlspan.NewParser(functions, set, ottlspan.EnablePathContextNames())
	if err != nil {
		return nil, err
	}
	only := func(_ *ottl.ParserCollection[spanCondition], _ ottl.ConditionsGetter, parsed []spanCondition) (spanCondition, error) {
		return parsed[0], nil
	}
	return ottl.NewParserCollection(set, ottl.WithParserCollectionContext(ottlspan.ContextName, &parser, ottl.WithConditionConverter(only)))
}

// match returns, for each span in wire order, 0 or 1 + the index of its first matching rule.
func (r rules) match(ctx context.Context, td ptrace.Traces) []uint16 {
	if len(r) == 0 {
		return nil
	}
	matches := make([]uint16, 0, td.SpanCount())
	for _, resource := range td.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				subject := ottlspan.NewTransformContext(resource, scope, span)
				matches = append(matches, r.first(ctx, subject))
				subject.Close()
			}
		}
	}
	return matches
}

func (r rules) first(ctx context.Context, span spanContext) uint16 {
	for i, rule := range r {
		matched, err := rule.when.Eval(ctx, span)
		if err != nil {
			rule.failures.warn("A rule failed on a span, which counts as no match", zap.Error(err))
		} else if matched {
			return uint16(i + 1) // The engine refuses a list too long for this.
		}
	}
	return 0
}
