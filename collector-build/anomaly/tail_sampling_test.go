package anomaly_test

import (
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/processor/tailsamplingprocessor"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"oddtrace.invalid/anomaly/internal/testtraces"
)

// class is a kind of trace that the example's policies could tell from the others.
type class struct {
	service, route            string
	failed, forced, forbidden bool
}

// share is the probability that the example gives the class, or 0 where chance has no say.
func (c class) share() float64 {
	switch {
	case c.failed || c.forced || c.forbidden:
	case c.service == "service-1" && c.route == "/v1/name/7":
		return 0.01
	case c.service == "service-2" && c.route == "/live":
		return 0.001
	}
	return 0
}

func (c class) traces() int {
	if c.share() > 0 {
		return int(20 / c.share())
	}
	return 3
}

func allClasses() (classes []class) {
	for _, service := range []string{"service-1", "service-2", "elsewhere"} {
		for _, route := range []string{"/live", "/v1/name/7", "/cart"} {
			for bits := range 8 {
				classes = append(classes, class{service, route, bits&1 != 0, bits&2 != 0, bits&4 != 0})
			}
		}
	}
	return classes
}

// sendClasses sends traces that pass from a gateway to the class's service, and returns their count.
func (in *instance) sendClasses() (n int) {
	for _, c := range allClasses() {
		gateway, service := testtraces.NewBatch("gateway"), testtraces.NewBatch(c.service)
		for range c.traces() {
			root, child := gateway.Root(n), service.Child(n, 2)
			root.SetName(fmt.Sprint(c))
			child.Attributes().PutStr("http.route", c.route)
			if c.failed {
				root.Status().SetCode(ptrace.StatusCodeError)
			}
			if c.forced {
				child.Attributes().PutBool("app.force_sample", true)
			}
			if c.forbidden {
				root.Attributes().PutBool("app.do_not_sample", true)
			}
			n++
		}
		service.ResourceSpans().MoveAndAppendTo(gateway.ResourceSpans())
		in.send(gateway.Traces)
	}
	return n
}

func (in *instance) keptOf(c class) (count int) {
	name := fmt.Sprint(c)
	for span := range testtraces.Spans(in.kept.all()...) {
		if span.Name() == name {
			count++
		}
	}
	return count
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestRulesDecideAsThePracticalExampleOfTailSampling(t *testing.T) {
	peer := frontEnd{factory: tailsamplingprocessor.NewFactory(), base: "{}"}.start(t, readFile(t, "testdata/tail_sampling_policies.yaml"))
	sent := peer.sendClasses()
	peer.waitFor("tail_sampling's decisions", func() bool {
		return peer.collect().sum("otelcol_processor_tail_sampling_global_count_traces_sampled") == sent
	})
	rules := readFile(t, "testdata/equivalent_rules.yaml")
	assert.Contains(t, readFile(t, "../../docs/migrating-from-tail-sampling.md"), rules, "the manual shows what is tested")

	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, atShutdown+rules)
		in.sendClasses()
		in.stop()
		for _, c := range allClasses() {
			if c.share() == 0 {
				assert.Equal(t, peer.keptOf(c), in.keptOf(c), "%+v", c)
				continue
			}
			// tail_sampling hashes the trace id, so the two keep different traces at the same rate.
			expected := c.share() * float64(c.traces())
			assert.InDelta(t, expected, peer.keptOf(c), 3*math.Sqrt(expected), "%+v", c)
			assert.InDelta(t, expected, in.keptOf(c), 3*math.Sqrt(expected), "%+v", c)
		}
	})
}
