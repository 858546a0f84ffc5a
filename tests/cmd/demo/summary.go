package main

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"time"

	"oddtrace.invalid/tests/harness"
)

const problemsShown = 5

var whyKept = []struct{ keptBy, meaning string }{
	{"anomaly", "unlike what this system usually does"},
	{"error", "with an error status"},
	{"timeout", "that hung"},
	{"minimum", "so that every kind of request is seen"},
	{"ratio", "as a 1% sample of the rest"},
	{"unscored", "that could not be scored"},
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

// printable keeps control characters in span names away from the terminal.
func printable(text string) string {
	quoted := strconv.QuoteToGraphic(text)
	return quoted[1 : len(quoted)-1]
}

func showTotals(metrics harness.Metrics, kept harness.Ledger) {
	spans := metrics.Anomaly("spans_in")
	harness.Say("\nIn    %9d traces %11d spans", metrics.Anomaly("traces_decided"), spans)
	harness.Say("Kept  %9d traces %11d spans (%.1f%%)", len(kept), kept.Spans(), percent(kept.Spans(), spans))
	for _, why := range whyKept {
		if count := metrics.Anomaly("traces_decided", "decision=kept", "kept_by="+why.keptBy); count > 0 {
			harness.Say("      %9d %s", count, why.meaning)
		}
	}
}

// problem is the anomalous traces that blame one service for one reason.
type problem struct {
	service, reason string
	traces          int
	first, last     time.Time
	worstID         string
	worst           *harness.Trace
}

// groupProblems puts the largest first.
func groupProblems(kept harness.Ledger) []*problem {
	groups := map[[2]string]*problem{}
	for _, id := range slices.Sorted(maps.Keys(kept)) {
		trace := kept[id]
		if trace.Reason == "" {
			continue
		}
		key := [2]string{trace.Service, trace.Reason}
		if groups[key] == nil {
			groups[key] = &problem{trace.Service, trace.Reason, 0, trace.Start, trace.Start, id, trace}
		}
		group := groups[key]
		group.traces++
		if trace.Start.Before(group.first) {
			group.first = trace.Start
		}
		if trace.Start.After(group.last) {
			group.last = trace.Start
		}
		if trace.Score > group.worst.Score {
			group.worstID, group.worst = id, trace
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *problem) int {
		return cmp.Or(b.traces-a.traces, cmp.Compare(a.worstID, b.worstID))
	})
}

func showProblems(problems []*problem) {
	if len(problems) == 0 {
		harness.Say("\nNothing was anomalous. A live Collector needs some history first; for a small export, use `oddtrace score`.")
		return
	}
	harness.Say("\nWhat it found")
	for _, p := range problems[:min(len(problems), problemsShown)] {
		harness.Say("  %s, %s: %d traces, such as %s", printable(p.service), p.reason, p.traces, p.worstID)
		harness.Say("      %s", printable(p.worst.Explanation))
	}
	if rest := problems[min(len(problems), problemsShown):]; len(rest) > 0 {
		harness.Say("  and %d smaller groups, of %d traces at most", len(rest), rest[0].traces)
	}
}

// showTruth compares the verdicts with the simulator's labels, which the Collector never saw.
func showTruth(labels string, kept harness.Ledger) error {
	rows, err := harness.ReadCSV(labels)
	if err != nil {
		return err
	}
	type tally struct {
		name            string
		traces, flagged int
		blamed          map[string]int
	}
	healthy, incidents := &tally{blamed: map[string]int{}}, map[string]*tally{}
	for _, row := range rows {
		group := healthy
		if row["label"] == "anomalous" {
			if incidents[row["incident"]] == nil {
				incidents[row["incident"]] = &tally{name: row["fault"] + " in " + row["service"], blamed: map[string]int{}}
			}
			group = incidents[row["incident"]]
		}
		group.traces++
		if trace := kept[row["trace_id"]]; trace != nil && trace.Detected {
			group.flagged++
			group.blamed[trace.Service]++
		}
	}
	harness.Say("\n%-38s %7s %8s  %s", "What the simulator really did", "traces", "flagged", "most blamed")
	show := func(name string, group *tally, blamed string) {
		harness.Say("  %-36s %7d %7.1f%%  %s", name, group.traces, percent(group.flagged, group.traces), blamed)
	}
	for _, key := range slices.Sorted(maps.Keys(incidents)) {
		incident, blamed := incidents[key], ""
		for _, service := range slices.Sorted(maps.Keys(incident.blamed)) {
			if incident.blamed[service] > incident.blamed[blamed] {
				blamed = service
			}
		}
		show(incident.name, incident, blamed)
	}
	show("nothing", healthy, "")
	return nil
}

// searchLink names the time range, because recorded traces are older than Jaeger's default hour.
func searchLink(host string, p *problem) string {
	query := url.Values{
		"service":  {p.service},
		"tags":     {`{"anomaly.detected":"true"}`},
		"lookback": {"custom"},
		"start":    {fmt.Sprint(p.first.Add(-time.Minute).UnixMicro())},
		"end":      {fmt.Sprint(p.last.Add(time.Minute).UnixMicro())},
	}
	return "http://" + net.JoinHostPort(host, "16686") + "/search?" + query.Encode()
}
