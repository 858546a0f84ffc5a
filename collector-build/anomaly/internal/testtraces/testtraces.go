// Package testtraces builds and compares traces for this module's tests.
package testtraces

import (
	"encoding/binary"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

var epoch = time.Date(2024, 5, 1, 12, 0, 0, 0, time.UTC)

// TraceID is random in all its bits, and the same for the same n.
func TraceID(n int) (id pcommon.TraceID) {
	random := rand.NewPCG(uint64(n), 1)
	binary.BigEndian.PutUint64(id[:8], random.Uint64())
	binary.BigEndian.PutUint64(id[8:], random.Uint64())
	return id
}

// SpanID is n, which must not be 0.
func SpanID(n int) (id pcommon.SpanID) {
	binary.BigEndian.PutUint64(id[:], uint64(n))
	return id
}

// Batch is a request from one service.
type Batch struct {
	ptrace.Traces
	spans ptrace.SpanSlice
}

// NewBatch returns a batch with no spans.
func NewBatch(service string) Batch {
	td := ptrace.NewTraces()
	resource := td.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", service)
	return Batch{Traces: td, spans: resource.ScopeSpans().AppendEmpty().Spans()}
}

// Root adds span 1 of trace n. Traces start 10 ms apart and last 10 to 11 ms.
func (b Batch) Root(n int) ptrace.Span {
	span := b.spans.AppendEmpty()
	id := TraceID(n)
	start := epoch.Add(time.Duration(n) * 10 * time.Millisecond)
	span.SetTraceID(id)
	span.SetSpanID(SpanID(1))
	span.SetName("checkout")
	span.SetStartTimestamp(pcommon.NewTimestampFromTime(start))
	span.SetEndTimestamp(pcommon.NewTimestampFromTime(start.Add(10*time.Millisecond + 4*time.Microsecond*time.Duration(id[0]))))
	return span
}

// Child adds a 5 ms span under the root of trace n.
func (b Batch) Child(n, id int) ptrace.Span {
	span := b.Root(n)
	span.SetSpanID(SpanID(id))
	span.SetParentSpanID(SpanID(1))
	span.SetName("query")
	Shift(span, time.Millisecond, -5*time.Millisecond)
	return span
}

// Shift moves a span later, and lengthens it.
func Shift(span ptrace.Span, later, longer time.Duration) {
	span.SetStartTimestamp(pcommon.NewTimestampFromTime(span.StartTimestamp().AsTime().Add(later)))
	span.SetEndTimestamp(pcommon.NewTimestampFromTime(span.EndTimestamp().AsTime().Add(later + longer)))
}

// Ordinary returns count healthy traces of two spans each, from trace first on.
func Ordinary(first, count int) Batch {
	batch := NewBatch("shop")
	for n := first; n < first+count; n++ {
		batch.Root(n)
		batch.Child(n, 2)
	}
	return batch
}

// EveryField returns two traces spread over two resources with two scopes each.
func EveryField() ptrace.Traces {
	td := ptrace.NewTraces()
	id := 0
	for _, service := range []string{"shop", "stock"} {
		resource := td.ResourceSpans().AppendEmpty()
		resource.SetSchemaUrl("https://example.com/resource/" + service)
		resource.Resource().SetDroppedAttributesCount(1)
		everyValue(resource.Resource().Attributes())
		resource.Resource().Attributes().PutStr("service.name", service)
		for _, library := range []string{"http", "sql"} {
			scope := resource.ScopeSpans().AppendEmpty()
			scope.SetSchemaUrl("https://example.com/scope/" + library)
			scope.Scope().SetName(library)
			scope.Scope().SetVersion("1.2.3")
			scope.Scope().SetDroppedAttributesCount(2)
			everyValue(scope.Scope().Attributes())
			id++
			for n := range 2 {
				everySpanField(scope.Spans().AppendEmpty(), n, id)
			}
		}
	}
	return td
}

func everySpanField(span ptrace.Span, n, id int) {
	if scratch := NewBatch(""); id == 1 {
		scratch.Root(n).CopyTo(span)
	} else {
		scratch.Child(n, id).CopyTo(span)
	}
	span.TraceState().FromRaw("vendor=a,other=b")
	span.SetFlags(0x301)
	span.SetKind(ptrace.SpanKindServer)
	span.Status().SetCode(ptrace.StatusCodeOk)
	span.Status().SetMessage("fine")
	span.SetDroppedAttributesCount(3)
	span.SetDroppedEventsCount(4)
	span.SetDroppedLinksCount(5)
	everyValue(span.Attributes())

	event := span.Events().AppendEmpty()
	event.SetName("cache miss")
	event.SetTimestamp(span.StartTimestamp())
	event.SetDroppedAttributesCount(6)
	everyValue(event.Attributes())

	link := span.Links().AppendEmpty()
	link.SetTraceID(TraceID(99))
	link.SetSpanID(SpanID(99))
	link.TraceState().FromRaw("vendor=c")
	link.SetFlags(1)
	link.SetDroppedAttributesCount(7)
	everyValue(link.Attributes())
}

func everyValue(attributes pcommon.Map) {
	attributes.PutStr("s", "żółć")
	attributes.PutBool("b", true)
	attributes.PutInt("i", -7)
	attributes.PutDouble("d", 0.25)
	attributes.PutEmpty("e")
	attributes.PutEmptyBytes("y").Append(0, 255)
	attributes.PutEmptySlice("l").AppendEmpty().SetInt(1)
	attributes.PutEmptyMap("m").PutStr("k", "v")
}

// Spans yields every span of the batches.
func Spans(batches ...ptrace.Traces) iter.Seq[ptrace.Span] {
	return func(yield func(ptrace.Span) bool) {
		for _, td := range batches {
			for _, resource := range td.ResourceSpans().All() {
				for _, scope := range resource.ScopeSpans().All() {
					for _, span := range scope.Spans().All() {
						if !yield(span) {
							return
						}
					}
				}
			}
		}
	}
}

// Unstamped encodes each span with its resource and scope, less the anomaly.* attributes.
// The result is sorted, so it does not depend on order or batching.
func Unstamped(batches ...ptrace.Traces) []string {
	var encoded []string
	for _, td := range batches {
		for _, resource := range td.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					encoded = append(encoded, encodeAlone(resource, scope, span))
				}
			}
		}
	}
	slices.Sort(encoded)
	return encoded
}

func encodeAlone(resource ptrace.ResourceSpans, scope ptrace.ScopeSpans, span ptrace.Span) string {
	td := ptrace.NewTraces()
	toResource := td.ResourceSpans().AppendEmpty()
	toResource.SetSchemaUrl(resource.SchemaUrl())
	resource.Resource().CopyTo(toResource.Resource())
	toScope := toResource.ScopeSpans().AppendEmpty()
	toScope.SetSchemaUrl(scope.SchemaUrl())
	scope.Scope().CopyTo(toScope.Scope())
	toSpan := toScope.Spans().AppendEmpty()
	span.CopyTo(toSpan)
	toSpan.Attributes().RemoveIf(func(key string, _ pcommon.Value) bool { return strings.HasPrefix(key, "anomaly.") })
	return string(Encode(td))
}

// Encode returns td as an ExportTraceServiceRequest.
func Encode(td ptrace.Traces) []byte {
	encoded, err := new(ptrace.ProtoMarshaler).MarshalTraces(td)
	if err != nil {
		panic(err)
	}
	return encoded
}
