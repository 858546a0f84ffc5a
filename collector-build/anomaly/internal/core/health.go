package core

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

const (
	logInterval    = 30 * time.Second
	healthInterval = 5 * time.Second
)

// throttledLog writes at most one line every logInterval.
type throttledLog struct {
	logger *zap.Logger
	limit  rate.Sometimes
}

func newThrottledLog(logger *zap.Logger) *throttledLog {
	return &throttledLog{
		logger: withoutStacks(logger),
		limit:  rate.Sometimes{Interval: logInterval},
	}
}

func (l *throttledLog) warn(message string, fields ...zap.Field) {
	l.limit.Do(func() { l.logger.Warn(message, fields...) })
}

// withoutStacks is for trouble whose cause lies outside the code that logs it.
func withoutStacks(logger *zap.Logger) *zap.Logger {
	return logger.WithOptions(zap.AddStacktrace(zap.DPanicLevel))
}

type concern int

const (
	scoringConcern concern = iota
	storageConcern
	concerns
)

// health merges the concerns into one component status.
type health struct {
	host component.Host
	log  *throttledLog

	scoringFailures uint64 // at the last check

	mu       sync.Mutex
	problems [concerns]error
}

// set records a concern's problem, or with nil its recovery.
func (h *health) set(which concern, problem error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if problem == nil && h.problems[which] == nil {
		return
	}
	h.problems[which] = problem
	event := componentstatus.NewEvent(componentstatus.StatusOK)
	if err := errors.Join(h.problems[:]...); err != nil {
		event = componentstatus.NewRecoverableErrorEvent(err)
	}
	componentstatus.ReportStatus(h.host, event)
}

// checkScoring reports a problem for as long as the engine's failure count rises.
func (h *health) checkScoring(stats liboddtrace.Stats) {
	if stats.ScoringFailures == h.scoringFailures {
		h.set(scoringConcern, nil)
		return
	}
	h.scoringFailures = stats.ScoringFailures
	h.log.warn("Scoring failed; these traces go on unscored, decided by `rules` and `keep` alone",
		zap.Uint64("failures", stats.ScoringFailures), zap.String("cause", stats.LastFailure))
	h.set(scoringConcern, fmt.Errorf("scoring failed: %s", stats.LastFailure))
}
