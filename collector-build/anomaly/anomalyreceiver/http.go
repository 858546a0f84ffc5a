package anomalyreceiver

import (
	"mime"
	"net/http"
	"strings"

	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
)

type httpHandler struct {
	path   string
	intake *intake
}

func (h *httpHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch contentType := mediaType(r); {
	case r.URL.Path != h.path:
		http.NotFound(w, r)
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "only POST is supported", http.StatusMethodNotAllowed)
	case contentType != protobufType && contentType != jsonType:
		http.Error(w, "Content-Type must be "+protobufType+" or "+jsonType, http.StatusUnsupportedMediaType)
	default:
		h.export(w, r, contentType)
	}
}

func (h *httpHandler) export(w http.ResponseWriter, r *http.Request, contentType string) {
	err := h.admit(r, contentType)
	switch refusal := status.Convert(err); {
	case err == nil:
		w.Header().Set("Content-Type", contentType)
		if contentType == jsonType {
			_, _ = w.Write([]byte("{}")) // A client that has gone needs no answer.
		}
	case refusal.Code() == codes.Unavailable:
		writeError(w, r, refusal.Message(), http.StatusServiceUnavailable)
	default:
		writeError(w, r, refusal.Message(), http.StatusBadRequest)
	}
}

func (h *httpHandler) admit(r *http.Request, contentType string) error {
	body := borrowBuffer()
	defer returnBuffer(body)
	if _, err := body.ReadFrom(r.Body); err != nil { // confighttp decompresses and limits it.
		return err
	}
	if contentType == protobufType {
		return h.intake.admitEncoded(r.Context(), body.Bytes())
	}
	request := ptraceotlp.NewExportRequest()
	if err := request.UnmarshalJSON(body.Bytes()); err != nil {
		return err
	}
	return h.intake.admitDecoded(r.Context(), request.Traces())
}

func mediaType(r *http.Request) string {
	name, _, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if err != nil {
		return ""
	}
	return name
}

var grpcCodes = map[int]codes.Code{
	http.StatusBadRequest:         codes.InvalidArgument,
	http.StatusUnauthorized:       codes.Unauthenticated,
	http.StatusForbidden:          codes.PermissionDenied,
	http.StatusTooManyRequests:    codes.ResourceExhausted,
	http.StatusServiceUnavailable: codes.Unavailable,
}

// writeError answers with a google.rpc.Status in the request's encoding, as OTLP asks.
func writeError(w http.ResponseWriter, r *http.Request, message string, httpStatus int) {
	code, known := grpcCodes[httpStatus]
	if !known {
		code = codes.Unknown
	}
	contentType, marshal := jsonType, protojson.Marshal
	if mediaType(r) == protobufType {
		contentType, marshal = protobufType, proto.Marshal
	}
	// Only invalid UTF-8, as in a quote from the request, could fail to marshal.
	body, _ := marshal(status.New(code, strings.ToValidUTF8(message, "\uFFFD")).Proto())
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(httpStatus)
	_, _ = w.Write(body)
}
