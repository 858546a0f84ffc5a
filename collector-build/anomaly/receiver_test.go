package anomaly_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/otel/attribute"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"oddtrace.invalid/anomaly/internal/testtraces"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
)

var stockReceiver = frontEnd{"otlp", otlpreceiver.NewFactory(), receiving.base}

type httpRequest struct {
	method, path          string // by default, POST to /v1/traces
	contentType, encoding string
	token                 string
	body                  []byte
}

// httpAnswer is what a client can act on.
type httpAnswer struct {
	status      int
	contentType string
	code        codes.Code
}

func (in *instance) post(r httpRequest) httpAnswer {
	if r.method == "" {
		r.method = http.MethodPost
	}
	if r.path == "" {
		r.path = "/v1/traces"
	}
	request, err := http.NewRequestWithContext(in.t.Context(), r.method, "http://"+in.endpoint("HTTP")+r.path, bytes.NewReader(r.body))
	require.NoError(in.t, err)
	request.Close = true
	request.Header.Set("Content-Type", r.contentType)
	request.Header.Set("Content-Encoding", r.encoding)
	request.Header.Set("Authorization", r.token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(in.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(in.t, err)

	contentType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	var refusal spb.Status
	switch contentType {
	case protobufType:
		require.NoError(in.t, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, &refusal))
	case jsonType:
		require.NoError(in.t, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, &refusal))
	}
	return httpAnswer{response.StatusCode, contentType, codes.Code(refusal.GetCode())}
}

// export sends well-formed protobuf over gRPC, whether or not it is OTLP.
func (in *instance) export(body []byte) error {
	request := new(emptypb.Empty)
	request.ProtoReflect().SetUnknown(body)
	return in.connection.Invoke(in.t.Context(), "/opentelemetry.proto.collector.trace.v1.TraceService/Export", request, new(emptypb.Empty))
}

func gzipped(t *testing.T, body []byte) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := writer.Write(body)
	require.NoError(t, errors.Join(err, writer.Close()))
	return out.Bytes()
}

// spoiled is a good request followed by a resource whose length runs past its end.
func spoiled() []byte {
	return append(testtraces.Encode(testtraces.EveryField()), 0x0a, 0x02, 0x0a, 0x7f)
}

func TestHTTPAnswersAndMetricsMatchTheOTLPReceiver(t *testing.T) {
	t.Parallel()
	const limit = "protocols: {http: {max_request_body_size: 100000}}\n"
	ours, stock := receiving.start(t, limit+atShutdown+keepAll), stockReceiver.start(t, limit)
	binary := testtraces.Encode(testtraces.EveryField())
	text, err := new(ptrace.JSONMarshaler).MarshalTraces(testtraces.EveryField())
	require.NoError(t, err)

	for name, request := range map[string]httpRequest{
		"protobuf":         {contentType: protobufType, body: binary},
		"JSON":             {contentType: jsonType + "; charset=utf-8", body: text},
		"gzip":             {contentType: protobufType, encoding: "gzip", body: gzipped(t, binary)},
		"empty protobuf":   {contentType: protobufType},
		"empty JSON":       {contentType: jsonType, body: []byte("{}")},
		"bad protobuf":     {contentType: protobufType, body: spoiled()},
		"bad JSON":         {contentType: jsonType, body: []byte("{\"resourceSpans\": \xff")},
		"bad gzip":         {contentType: protobufType, encoding: "gzip", body: binary},
		"unknown encoding": {contentType: jsonType, encoding: "rot13", body: text},
		"too large":        {contentType: protobufType, encoding: "gzip", body: gzipped(t, testtraces.Encode(heavyBatch(0).Traces))},
		"unknown type":     {contentType: "text/plain", body: text},
		"GET":              {method: http.MethodGet, contentType: jsonType},
		"logs":             {path: "/v1/logs", contentType: protobufType},
	} {
		want := stock.post(request)
		if name == "bad JSON" { // The stock receiver fails to encode its own message.
			want = httpAnswer{http.StatusBadRequest, jsonType, codes.InvalidArgument}
		}
		assert.Equal(t, want, ours.post(request), name)
	}

	const accepted = "otelcol_receiver_accepted_spans"
	overHTTP := attribute.String("transport", "http")
	assert.Equal(t, 3*testtraces.EveryField().SpanCount(), stock.collect().sum(accepted, overHTTP))
	assert.Equal(t, stock.collect().sum(accepted, overHTTP), ours.collect().sum(accepted, overHTTP))
	ours.stop()
	assert.Equal(t, testtraces.Unstamped(stock.kept.all()...), testtraces.Unstamped(ours.kept.all()...))
}

func TestGRPCRefusesABadRequestWhole(t *testing.T) {
	t.Parallel()
	oversized := slices.Repeat(testtraces.Encode(heavyBatch(0).Traces), 5)
	stock := stockReceiver.start(t, "{}")
	for _, keys := range []string{"{}", "rules: [{name: all, when: 'true', ratio: 1}]"} {
		in := receiving.start(t, keys)
		assert.NoError(t, in.export(nil))
		assert.Equal(t, status.Code(stock.export(spoiled())), status.Code(in.export(spoiled())))
		assert.Equal(t, codes.ResourceExhausted, status.Code(in.export(oversized)))
		assert.Zero(t, in.collect().sum("spans_in"))
	}
}

func TestAFullReceiverAsksSendersToRetryAndCountsIt(t *testing.T) {
	t.Parallel()
	in := receiving.start(t, quickly+keepAll+smallMemory)
	in.kept.failWith(errBusy)
	defer in.kept.failWith(nil)
	answer := httpAnswer{status: http.StatusOK}
	for index := 0; answer.status == http.StatusOK && index < heavyBatches; index++ {
		answer = in.post(httpRequest{contentType: protobufType, body: testtraces.Encode(heavyBatch(index).Traces)})
	}
	assert.Equal(t, httpAnswer{http.StatusServiceUnavailable, protobufType, codes.Unavailable}, answer)
	assert.Equal(t, heavyBatchTraces, in.collect().sum("otelcol_receiver_refused_spans"))
}

type tokenAuth struct{ nopExtension }

func (tokenAuth) Authenticate(ctx context.Context, headers map[string][]string) (context.Context, error) {
	if slices.Contains(headers["authorization"], "right") || slices.Contains(headers["Authorization"], "right") {
		return ctx, nil
	}
	return ctx, errors.New("wrong token")
}

func TestARequestThatFailsAuthenticationNeverReachesTheEngine(t *testing.T) {
	t.Parallel()
	in := receiving.start(t, keepAll+"protocols: {grpc: {auth: {authenticator: token}}, http: {auth: {authenticator: token}}}",
		withExtension("token", tokenAuth{}))
	td := testtraces.Ordinary(0, 1).Traces
	request := httpRequest{contentType: protobufType, body: testtraces.Encode(td), token: "wrong"}
	assert.Equal(t, codes.Unauthenticated, status.Code(in.offer(td, "authorization", "wrong")))
	assert.Equal(t, httpAnswer{http.StatusUnauthorized, protobufType, codes.Unauthenticated}, in.post(request))
	assert.Zero(t, in.collect().sum("spans_in"))

	request.token = "right"
	in.send(td, "authorization", "right")
	assert.Equal(t, http.StatusOK, in.post(request).status)
	assert.Equal(t, 4, in.collect().sum("spans_in"))
}

func TestTheTracesPathCanBeChanged(t *testing.T) {
	in := receiving.start(t, "protocols: {http: {traces_url_path: ingest}}")
	assert.Equal(t, http.StatusOK, in.post(httpRequest{path: "/ingest", contentType: protobufType}).status)
	assert.Equal(t, http.StatusNotFound, in.post(httpRequest{contentType: protobufType}).status)
}

func TestATakenPortFailsStartAndLeavesNothingRunning(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	in, err := receiving.create(t, "protocols: {http: {endpoint: '"+taken.Addr().String()+"'}}")
	require.NoError(t, err)
	assert.ErrorContains(t, in.Start(t.Context(), in.host), taken.Addr().String())
	assert.Zero(t, in.collect().sum("memory_limit_bytes"))
}
