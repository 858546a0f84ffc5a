// Command soak overloads a Collector through back-end outages and reloads. It fails unless memory
// stays level and the back end gets exactly the spans that were accepted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/sync/errgroup"

	"oddtrace.invalid/tests/harness"
)

var (
	duration  = flag.Duration("duration", 20*time.Minute, "how long the overload lasts")
	rate      = flag.Float64("rate", 0, "spans a second to offer; by default twice what a trial shows to be sustainable")
	drainRate = flag.Float64("backend-rate", math.Inf(1), "spans a second that the back end can take; makes an overload of little CPU")
	capMiB    = flag.Int("cap-mib", 256, "max_memory_mib")
)

const (
	cycles       = 10  // each has one outage and one reload
	allowanceMiB = 150 // what the process may hold beyond the cap
	levelGrowth  = 1.1 // the most that the later peaks may be over the earlier ones
	trialLength  = 30 * time.Second
)

type soak struct {
	backend   *harness.Backend
	collector *harness.Collector
	client    harness.Client
	load      *load
	peaksMiB  []float64 // one for each cycle
}

func main() {
	flag.Parse()
	harness.Main(run)
}

func run(ctx context.Context) error {
	dir := harness.Path("target/soak")
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	recording, _, err := harness.Simulate(ctx, dir)
	if err != nil {
		return err
	}
	var s soak
	if s.load, err = readLoad(recording); err != nil {
		return err
	}
	if s.backend, err = harness.StartBackend(takeSlowly); err != nil {
		return err
	}
	defer s.backend.Stop()
	// Keeping everything is the most work, and lets the back end check the count from outside.
	s.collector, err = harness.StartCollector(ctx, harness.Setup{Dir: dir, Backend: s.backend.Address, Configs: []string{
		harness.Example("scale-out-scorer.yaml"), harness.PatientExporter,
		harness.Inline("receivers::anomaly_otlp: {max_memory_mib: %d, keep: {normal_ratio: 1, max_per_problem: 0}}", *capMiB),
	}})
	if err != nil {
		return err
	}
	defer s.collector.Kill()
	if s.client, err = harness.Dial(s.collector.Address); err != nil {
		return err
	}
	defer s.client.Close()

	if *rate == 0 {
		sustained, err := s.trial(ctx)
		if err != nil {
			return err
		}
		*rate = 2 * sustained
		harness.Say("In a trial the Collector delivered %.0f spans a second.", sustained)
	}
	harness.Say("Offering %.0f spans a second for %s.", *rate, *duration)
	tasks, tasksCtx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return s.load.offer(tasksCtx, s.client, *rate, *duration) })
	tasks.Go(func() error { return s.disturb(tasksCtx) })
	if err := tasks.Wait(); err != nil {
		return err
	}
	return s.judge(ctx)
}

func takeSlowly(traces ptrace.Traces) {
	time.Sleep(time.Duration(float64(traces.SpanCount()) / *drainRate * float64(time.Second)))
}

// trial finds the rate of delivery when senders never pause, once the buffer has filled.
func (s *soak) trial(ctx context.Context) (float64, error) {
	if err := s.load.offer(ctx, s.client, math.Inf(1), trialLength/2); err != nil {
		return 0, err
	}
	start, before := time.Now(), s.backend.Spans()
	err := s.load.offer(ctx, s.client, math.Inf(1), trialLength)
	return float64(s.backend.Spans()-before) / time.Since(start).Seconds(), err
}

// disturb takes the back end down for a quarter of each cycle, and reloads in the last quarter.
// The two are apart because an exporter that is shut down gives up on its own queue.
func (s *soak) disturb(ctx context.Context) error {
	harness.Say("%5s %12s %14s %14s %9s", "cycle", "offered/s", "accepted", "refused", "peak MiB")
	start := time.Now()
	for cycle := range cycles {
		peak, began, before := 0.0, time.Now(), s.load.accepted.Load()+s.load.refused.Load()
		for quarter := range 4 {
			s.backend.Down.Store(quarter == 1)
			if quarter == 3 {
				if err := s.collector.Reload(ctx); err != nil {
					return err
				}
			}
			end := *duration / (4 * cycles) * time.Duration(4*cycle+quarter+1)
			for sampling := true; sampling; sampling = time.Since(start) < end {
				usage, err := s.collector.Usage()
				if err = errors.Join(err, harness.Sleep(ctx, 250*time.Millisecond)); err != nil {
					return err
				}
				peak = max(peak, usage.ResidentMiB)
			}
		}
		s.peaksMiB = append(s.peaksMiB, peak)
		accepted, refused := s.load.accepted.Load(), s.load.refused.Load()
		harness.Say("%5d %12.0f %14d %14d %9.0f",
			cycle+1, float64(accepted+refused-before)/time.Since(began).Seconds(), accepted, refused, peak)
	}
	return nil
}

func (s *soak) judge(ctx context.Context) error {
	metrics, drainErr := s.collector.Drain(ctx)
	usage, usageErr := s.collector.Usage()
	if err := errors.Join(drainErr, usageErr, s.collector.Stop()); err != nil {
		return err
	}
	accepted, delivered := int(s.load.accepted.Load()), s.backend.Spans()
	earlier, later := slices.Max(s.peaksMiB[:cycles/2]), slices.Max(s.peaksMiB[cycles/2:])
	harness.Say("Accepted %d spans and delivered %d; %d were logged as abandoned.", accepted, delivered, s.collector.Abandoned())
	harness.Say("Resident memory peaked at %.0f MiB in the first half, %.0f in the second, and %.0f by the kernel's mark.",
		earlier, later, usage.PeakMiB)

	var failures []error
	if s.load.refused.Load() == 0 {
		failures = append(failures, errors.New("nothing was refused, so the load was too light; raise -rate"))
	}
	if accepted != delivered || metrics.Unaccounted() != 0 {
		failures = append(failures, errors.New("the span count is not exact"))
	}
	if later > earlier*levelGrowth {
		failures = append(failures, errors.New("memory is not level"))
	}
	if usage.PeakMiB > float64(*capMiB+allowanceMiB) {
		failures = append(failures, fmt.Errorf("memory passed the cap by more than %d MiB", allowanceMiB))
	}
	return errors.Join(failures...)
}
