package anomalyreceiver

import (
	"bytes"
	"sync"
)

// A rare huge request should not pin its buffer. This is gRPC's default size limit.
const maxPooledBytes = 4 << 20

// requestBuffers hold a request from its arrival until the engine has copied its spans.
var requestBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func borrowBuffer() *bytes.Buffer {
	return requestBuffers.Get().(*bytes.Buffer)
}

func returnBuffer(buffer *bytes.Buffer) {
	if buffer.Len() <= maxPooledBytes {
		buffer.Reset()
		requestBuffers.Put(buffer)
	}
}
