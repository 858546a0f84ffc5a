// Command bench sends the same load to one Collector binary with no sampler, with tail_sampling and
// with each of oddtrace's front ends, and writes a table and a plot of what each costs.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"oddtrace.invalid/tests/harness"
)

var (
	recordings = flag.String("recordings", "otel-demo,boutique-a",
		"names of shared recordings, or .otlp.zst files; simulated traffic stands in for a shared one that is absent")
	rowNames = flag.String("rows", "all", "all, headline, or some of: "+strings.Join(names(allRows), ","))
	repeats  = flag.Int("repeats", 3, "paced runs of each row")
	flatOut  = flag.Int("flat-out", 3, "runs of each row that find its highest rate")
	duration = flag.Duration("duration", 20*time.Second, "least length of a paced run, which is whole loops of the recording")
	rate     = flag.Float64("rate", 0, "spans a second in a paced run; by default 50,000 for large spans and 120,000 for small")
	short    = flag.Bool("short", false, "the ratios alone, in about five minutes: -rows headline -repeats 1 -flat-out 0")
	out      = flag.String("out", "target/bench", "folder for results.json, table.md and plot.svg")
	resume   = flag.Bool("append", false, "add to the results already in that folder")
)

func names(rows []row) (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

func main() {
	flag.Parse()
	if *short {
		*rowNames, *repeats, *flatOut = "headline", 1, 0
	}
	harness.Main(run)
}

func run(ctx context.Context) error {
	rows, err := chooseRows()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "oddtrace-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	workloads, err := chooseWorkloads(ctx, scratch)
	if err != nil {
		return err
	}
	var all results
	if *resume {
		text, err := os.ReadFile(filepath.Join(*out, "results.json"))
		if err = cmp.Or(err, json.Unmarshal(text, &all)); err != nil {
			return err
		}
	}

	// Round by round, so that a noisy minute falls on every row alike.
	earlierRounds := all.rounds()
	for round := range *repeats + *flatOut {
		for _, w := range workloads {
			for _, r := range rows {
				measured, err := measure(ctx, r, w, scratch, all.shareKept(w.name), round < *repeats)
				if errors.Is(err, errFellBehind) {
					harness.Say("%-12s %-18s %v", w.name, r.name, err)
					continue
				} else if err != nil {
					return fmt.Errorf("%s on %s: %w", r.name, w.name, err)
				}
				measured.Recording, measured.Row, measured.Round = w.name, r.name, earlierRounds+round
				harness.Say("%-12s %-18s %s", w.name, r.name, measured)
				all = append(all, measured)
				if err := all.write(*out); err != nil {
					return err
				}
			}
		}
	}
	fmt.Print("\n", all.table())
	return all.write(*out)
}

func measure(ctx context.Context, r row, w workload, dir string, share float64, paced bool) (result, error) {
	room := w.tracesPerSecond()
	if !paced {
		room *= flatOutRoom
	}
	collector, err := harness.StartCollector(ctx, r.setup(dir, room, share))
	if err != nil {
		return result{}, err
	}
	defer collector.Kill()
	if paced {
		return r.paced(ctx, w, collector, *duration)
	}
	return r.flatOut(ctx, w, collector)
}

func chooseRows() ([]row, error) {
	if *rowNames == "all" {
		return allRows, nil
	}
	chosen := strings.Split(strings.Replace(*rowNames, "headline", headlineRows, 1), ",")
	for _, name := range chosen {
		if !slices.Contains(names(allRows), name) {
			return nil, fmt.Errorf("there is no row %q; -h lists them", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(allRows), func(r row) bool { return !slices.Contains(chosen, r.name) }), nil
}

func chooseWorkloads(ctx context.Context, scratch string) (workloads []workload, err error) {
	for name := range strings.SplitSeq(*recordings, ",") {
		path, found := harness.Recording(name)
		if base, isFile := strings.CutSuffix(filepath.Base(name), ".otlp.zst"); isFile {
			name, path = base, name
		} else if !found {
			harness.Say("There is no %s; using simulated traffic.", path)
			name = "simulated"
			if path, _, err = harness.Simulate(ctx, scratch); err != nil {
				return nil, err
			}
		}
		if slices.ContainsFunc(workloads, func(w workload) bool { return w.name == name }) {
			continue
		}
		w, err := readWorkload(name, path)
		if err != nil {
			return nil, err
		}
		w.rate = cmp.Or(*rate, w.rate)
		workloads = append(workloads, w)
	}
	return workloads, nil
}
