package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"oddtrace.invalid/tests/harness"
)

// flagged is the share of the traces with a label that were found anomalous.
func flagged(t *testing.T, traces harness.Ledger, labels, label string) float64 {
	rows, err := harness.ReadCSV(labels)
	require.NoError(t, err)
	var total, detected float64
	for _, row := range rows {
		if row["label"] == label {
			total++
			if trace := traces[row["trace_id"]]; trace != nil && trace.Detected {
				detected++
			}
		}
	}
	require.Positive(t, total)
	return detected / total
}

// compare counts the spans that were sent and never arrived, and the arrivals beyond the first.
func compare(sent, received harness.Ledger) (lost, repeated int) {
	for id, trace := range sent {
		balance := map[pcommon.SpanID]int{}
		for _, span := range trace.SpanIDs {
			balance[span]--
		}
		if arrived := received[id]; arrived != nil {
			for _, span := range arrived.SpanIDs {
				balance[span]++
			}
		}
		for _, difference := range balance {
			lost, repeated = lost+max(0, -difference), repeated+max(0, difference)
		}
	}
	return lost, repeated
}

func TestAFleetThatRollsAndGrowsUnderLoadLosesNoSpan(t *testing.T) {
	const seconds = 25
	recording, labels := simulate(t, "--duration", "20m", "--fault-at", "17m", "--fault-for", "2m")
	sent, fromOne, fromFleet := readLedger(t, recording), harness.Ledger{}, harness.Ledger{}
	// Scorers keep everything, so that the back end shows what became of each span.
	scorerConfig := []string{harness.Example("scale-out-scorer.yaml"), harness.PatientExporter, keepAll(receiver)}

	backend := startBackend(t, fromOne.Add)
	single := startCollector(t, harness.Setup{Configs: scorerConfig, Backend: backend.Address})
	replay(t, recording, single)
	finish(t, single)
	backend.Stop()

	backend = startBackend(t, fromFleet.Add)
	var setups []harness.Setup
	var scorers []*harness.Collector
	var addresses []string
	gatewayDir := t.TempDir()
	addScorer := func() (fleetFile string) {
		setup := harness.Setup{Dir: t.TempDir(), Address: harness.FreeAddress(), Configs: scorerConfig, Backend: backend.Address}
		setups, scorers, addresses = append(setups, setup), append(scorers, startCollector(t, setup)), append(addresses, setup.Address)
		return writeFile(t, gatewayDir, "fleet.yaml",
			"exporters::load_balancing::resolver::static::hostnames: ["+strings.Join(addresses, ", ")+"]")
	}
	addScorer()
	addScorer()
	gateway := startCollector(t, harness.Setup{Dir: gatewayDir, Configs: []string{
		harness.Example("scale-out-gateway.yaml"), addScorer(), harness.Inline("exporters::load_balancing::protocol::otlp::timeout: 0s"),
	}})

	replayed := make(chan error, 1)
	go func() {
		replayed <- harness.Replay(t.Context(), recording, gateway.Address, "--rate", fmt.Sprint(sent.Spans()/seconds))
	}()
	awaitDelivery := func(spans int) {
		require.NoError(t, harness.Await(t.Context(), fmt.Sprint(spans, " spans at the back end"), func() (bool, error) {
			return backend.Spans() >= spans, nil
		}))
	}
	// A gateway that reloads gives up on what it is retrying, so it does so while all scorers are up.
	awaitDelivery(1)
	addScorer()
	require.NoError(t, gateway.Reload(t.Context()))
	for i := range 3 {
		awaitDelivery(sent.Spans() * (i + 1) / 10)
		require.NoError(t, scorers[i].Stop())
		scorers[i] = startCollector(t, setups[i])
	}
	require.NoError(t, <-replayed)
	awaitDelivery(sent.Spans())
	require.NoError(t, gateway.Stop())
	for _, scorer := range scorers {
		require.NoError(t, scorer.Stop())
	}
	backend.Stop()

	lost, repeated := compare(sent, fromFleet)
	t.Logf("of %d spans, %d were lost and %d repeated", sent.Spans(), lost, repeated)
	require.Zero(t, lost)
	for _, label := range []string{"anomalous", "normal"} {
		t.Logf("%s traces flagged: %.3f by one instance, %.3f by the fleet",
			label, flagged(t, fromOne, labels, label), flagged(t, fromFleet, labels, label))
	}
	require.Greater(t, flagged(t, fromFleet, labels, "anomalous"), flagged(t, fromOne, labels, "anomalous")/2)
	require.Less(t, flagged(t, fromFleet, labels, "normal"), flagged(t, fromOne, labels, "normal")+0.05)
}
