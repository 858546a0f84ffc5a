package anomalyreceiver

import (
	"bytes"
	"sync"

	"google.golang.org/grpc/mem"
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

// frameBytes is the largest HTTP/2 frame that a gRPC server accepts.
const frameBytes = 16 << 10

// framePool is gRPC's buffer pool, except that it does not zero a large frame, which gRPC
// is about to overwrite. Zeroing would be one more pass over every request.
type framePool struct{ frames sync.Pool }

func (p *framePool) Get(length int) *[]byte {
	if length <= frameBytes/4 || length > frameBytes {
		return mem.DefaultBufferPool().Get(length)
	}
	if frame, ok := p.frames.Get().(*[]byte); ok {
		*frame = (*frame)[:length]
		return frame
	}
	return new(make([]byte, length, frameBytes))
}

func (p *framePool) Put(buffer *[]byte) {
	if cap(*buffer) == frameBytes {
		p.frames.Put(buffer)
	} else {
		mem.DefaultBufferPool().Put(buffer)
	}
}
