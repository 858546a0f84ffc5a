package main

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"oddtrace.invalid/tests/harness"
)

type results []result

// figure reads one number off a result.
type figure func(result) float64

func cpu(r result) float64       { return r.CPU }
func memory(r result) float64    { return r.Memory }
func kept(r result) float64      { return r.Kept }
func sustained(r result) float64 { return r.Sustained / 1000 }

// spread is a figure over the runs of one row, in order.
type spread []float64

func (s spread) median() float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

func (s spread) String() string { return s.format("%.0f", "") }

func (s spread) format(verb, unit string) string {
	switch len(s) {
	case 0:
		return ""
	case 1:
		return harness.Sprintf(verb+unit, s[0])
	}
	return harness.Sprintf(verb+unit+" ("+verb+"–"+verb+")", s.median(), s[0], s[len(s)-1])
}

func (all results) spread(recording, row string, read figure) (s spread) {
	for _, r := range all {
		if r.Recording == recording && r.Row == row && read(r) > 0 {
			s = append(s, read(r))
		}
	}
	slices.Sort(s)
	return s
}

func (all results) recordings() (names []string) {
	for _, r := range all {
		if !slices.Contains(names, r.Recording) {
			names = append(names, r.Recording)
		}
	}
	return names
}

func (all results) rows(recording string) []row {
	return slices.DeleteFunc(slices.Clone(allRows), func(r row) bool {
		return !slices.ContainsFunc(all, func(run result) bool { return run.Recording == recording && run.Row == r.name })
	})
}

// shareKept is the share of spans that the peer must keep to match us.
func (all results) shareKept(recording string) float64 {
	for _, row := range []string{"receiver", "sample"} {
		if shares := all.spread(recording, row, kept); len(shares) > 0 {
			return shares.median()
		}
	}
	return 0.01
}

// peerBest is the lowest median of tail_sampling over its settings.
func (all results) peerBest(recording string, read figure) float64 {
	var medians []float64
	for _, r := range allRows {
		if s := all.spread(recording, r.name, read); r.sampler == tailSampling && !r.gzip && len(s) > 0 {
			medians = append(medians, s.median())
		}
	}
	if len(medians) == 0 {
		return math.NaN()
	}
	return slices.Min(medians)
}

var ratioLabels = []string{
	"spans a CPU second, `anomaly_otlp` over `tail_sampling`",
	"CPU added behind the `otlp` receiver, `sample` over `tail_sampling`",
	"memory added, `anomaly_otlp` over `tail_sampling`",
	"memory added, `sample` over `tail_sampling`",
}

func (all results) rounds() (count int) {
	for _, r := range all {
		count = max(count, r.Round+1)
	}
	return count
}

// ratios are taken within each round, since a shared machine's speed drifts by the minute.
// Memory does not, so it is compared with the peer's smallest over all rounds.
func (all results) ratios(recording string) []spread {
	ratios, smallest := make([]spread, len(ratioLabels)), all.peerBest(recording, memory)
	for number := range all.rounds() {
		round := slices.DeleteFunc(slices.Clone(all), func(r result) bool { return r.Round != number })
		of := func(row string, read figure) float64 { return round.spread(recording, row, read).median() }
		fastest, floor := round.peerBest(recording, cpu), of("none", cpu)
		for i, ratio := range []float64{
			fastest / of("receiver", cpu),
			(of("sample", cpu) - floor) / (fastest - floor),
			of("receiver", memory) / smallest,
			of("sample", memory) / smallest,
		} {
			if !math.IsNaN(ratio) {
				ratios[i] = append(ratios[i], ratio)
				slices.Sort(ratios[i])
			}
		}
	}
	return ratios
}

func (all results) table() string {
	var text strings.Builder
	line := func(cells ...string) { text.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	header := func(cells ...string) {
		line(cells...)
		text.WriteString("|---|" + strings.Repeat("--:|", len(cells)-1) + "\n")
	}
	number := func(format string, value float64) string {
		if math.IsNaN(value) {
			return ""
		}
		return harness.Sprintf(format, value)
	}

	header(append([]string{"against the peer's best setting"}, all.recordings()...)...)
	for i, label := range ratioLabels {
		cells := []string{label}
		for _, recording := range all.recordings() {
			cells = append(cells, all.ratios(recording)[i].format("%.2f", "×"))
		}
		line(cells...)
	}
	for _, recording := range all.recordings() {
		text.WriteString("\n")
		header(all.title(recording), "runs", "CPU, ns a span", "memory, MiB", "kept", "highest rate, 1,000 spans/s")
		for _, r := range all.rows(recording) {
			of := func(read figure) spread { return all.spread(recording, r.name, read) }
			line(r.label, harness.Sprintf("%d", len(of(cpu))), of(cpu).String(), of(memory).String(),
				number("%.1f%%", 100*of(kept).median()), of(sustained).String())
		}
	}
	return text.String()
}

func (all results) title(recording string) string {
	for _, r := range all {
		if r.Recording == recording && r.Rate > 0 {
			return harness.Sprintf("%s at %.0f spans/s", recording, r.Rate)
		}
	}
	return recording
}

func (all results) write(dir string) error {
	encoded, err := json.MarshalIndent(all, "", " ")
	return errors.Join(err, os.MkdirAll(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "results.json"), encoded, 0o644),
		os.WriteFile(filepath.Join(dir, "table.md"), []byte(all.table()), 0o644),
		os.WriteFile(filepath.Join(dir, "plot.svg"), []byte(all.plot()), 0o644))
}
