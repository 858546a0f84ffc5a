package liboddtrace

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/protobuf/encoding/protowire"

	"oddtrace.invalid/anomaly/internal/testtraces"
)

// nested wraps content in length-delimited fields, given from the outside in.
func nested(content []byte, fields ...protowire.Number) []byte {
	for i := len(fields) - 1; i >= 0; i-- {
		content = protowire.AppendBytes(protowire.AppendTag(nil, fields[i], protowire.BytesType), content)
	}
	return content
}

// requireAgreement checks that what the engine accepts, pdata accepts, and that
// annotate mode gives back the spans that pdata sees.
func requireAgreement(t *testing.T, request []byte) (accepted bool) {
	engine, err := NewEngine([]byte(`{"workers": 1}`), ByMode)
	require.NoError(t, err)
	defer engine.Free()
	spans, err := engine.Push(nil, request, nil)
	if err != nil {
		require.ErrorIs(t, err, ErrMalformed)
		return false
	}
	want := ptraceotlp.NewExportRequest()
	require.NoError(t, want.UnmarshalProto(request), "the engine accepts %x", request)
	require.Equal(t, want.Traces().SpanCount(), spans, "%x", request)

	engine.Close()
	var got []ptrace.Traces
	var undecodable error
	for err == nil {
		err = engine.Next(Kept, func(output Output) Outcome {
			td, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(output.OTLP)
			if got = append(got, td); err != nil {
				undecodable = err
			}
			return Delivered
		})
	}
	require.ErrorIs(t, err, ErrClosed)
	require.NoError(t, undecodable, "%x", request)
	require.Equal(t, testtraces.Unstamped(want.Traces()), testtraces.Unstamped(got...), "%x", request)
	return true
}

// Where FuzzScanner puts its bytes. Mutating a whole request mostly breaks its
// lengths, so the fuzzer also writes the inside of each kind of message.
var messages = [][]protowire.Number{
	{},              // request
	{1},             // resource spans
	{1, 1},          // resource
	{1, 1, 1},       // its attribute
	{1, 1, 3},       // its entity reference
	{1, 2},          // scope spans
	{1, 1000},       // scope spans, as numbered before OTLP 0.15
	{1, 2, 1},       // scope
	{1, 2, 2},       // span
	{1, 2, 2, 9},    // its attribute
	{1, 2, 2, 9, 2}, // that attribute's value
	{1, 2, 2, 11},   // event
	{1, 2, 2, 13},   // link
	{1, 2, 2, 15},   // status
}

// around builds a request with one good span, and content inside the message at path.
func around(content []byte, path []protowire.Number) []byte {
	id := testtraces.TraceID(0)
	span := append(nested(id[:], 1), nested(id[:8], 2)...)
	switch {
	case len(path) >= 3 && path[1] == 2 && path[2] == 2:
		return nested(append(span, nested(content, path[3:]...)...), 1, 2, 2)
	case len(path) >= 2 && path[1] != 1:
		return nested(append(nested(span, 2), nested(content, path[2:]...)...), path[:2]...)
	case len(path) >= 1:
		return nested(append(nested(span, 2, 2), nested(content, path[1:]...)...), 1)
	}
	return content
}

// FuzzScanner guards the receiver, where one request that pdata cannot read
// would spoil a whole output batch.
func FuzzScanner(f *testing.F) {
	f.Add(uint8(0), testtraces.Encode(testtraces.EveryField()))
	f.Add(uint8(0), testtraces.Encode(testtraces.Ordinary(0, 2).Traces))
	for message := range messages {
		f.Add(uint8(message), nested([]byte("anomaly.score"), 1))
		f.Add(uint8(message), nested([]byte("service.name"), 1, 1))
	}
	f.Fuzz(func(t *testing.T, message uint8, content []byte) {
		requireAgreement(t, around(content, messages[int(message)%len(messages)]))
	})
}

func TestTheScannerAgreesWithPdataOnEveryFieldAndWireType(t *testing.T) {
	values := map[protowire.Type][][]byte{
		protowire.VarintType:     {{1}},
		protowire.Fixed32Type:    {make([]byte, 4)},
		protowire.Fixed64Type:    {make([]byte, 8)},
		protowire.BytesType:      {{0}, {1, 0xff}},
		protowire.StartGroupType: {{}},
	}
	for _, path := range messages {
		require.True(t, requireAgreement(t, around(nil, path)), "%v", path)
		for field := range protowire.Number(18) {
			for wireType, encodings := range values {
				for _, value := range encodings {
					requireAgreement(t, around(append(protowire.AppendTag(nil, field, wireType), value...), path))
				}
			}
		}
	}
}

func TestTheScannerAgreesWithPdataOnNesting(t *testing.T) {
	for name, level := range map[string][]protowire.Number{"arrays": {5, 1}, "maps": {6, 1, 2}} {
		var value []byte
		for depth := range 120 {
			accepted := requireAgreement(t, around(value, []protowire.Number{1, 2, 2, 9, 2}))
			require.True(t, accepted || depth > 30, "%s, %d deep", name, depth)
			value = nested(value, level...)
		}
	}
}
