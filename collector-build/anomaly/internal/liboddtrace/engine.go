package liboddtrace

import (
	"encoding/json"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// FrontEnd tells the engine which traces its caller wants back.
type FrontEnd uint32

// The front ends of oddtrace.h.
const (
	ByMode FrontEnd = iota // the `mode` key decides
	KeptOnly
	KeptAndDropped
)

// Route is one of the engine's two output queues.
type Route uint32

// The routes of oddtrace.h. In annotate mode everything leaves by Kept.
const (
	Kept Route = iota
	Dropped
)

func (r Route) String() string {
	if r == Kept {
		return "kept"
	}
	return "dropped"
}

// Outcome is what became of an Output.
type Outcome uint32

// The outcomes of oddtrace.h.
const (
	Delivered Outcome = iota
	Rejected
	Abandoned
)

// Output is one tenant's batch of decided spans. Its slices are the library's memory.
type Output struct {
	OTLP   []byte
	Tenant []byte
	Spans  int
}

// Stats is a consistent snapshot of the engine's counters and gauges.
type Stats struct {
	Metrics         []Metric `json:"metrics"`
	ScoringFailures uint64   `json:"scoring_failures"`
	LastFailure     string   `json:"last_failure"`
}

// Metric is a counter or a gauge, listed even while it has no points.
type Metric struct {
	Name        string  `json:"name"`
	Description string  `json:"description"`
	Unit        string  `json:"unit"`
	Kind        string  `json:"kind"`
	Points      []Point `json:"points"`
}

// Point is the value of one series.
type Point struct {
	Attributes map[string]string `json:"attributes"`
	Value      float64           `json:"value"`
}

// Engine is safe for concurrent use. After Free its methods return ErrClosed.
type Engine struct {
	lib *library

	mu     sync.RWMutex // calls hold it for reading, so that Free waits for them
	handle engineHandle
}

// CheckConfig validates settings and loads the model that they name.
func CheckConfig(settings []byte, frontEnd FrontEnd) error {
	lib, err := sharedLibrary()
	if err != nil {
		return err
	}
	return lib.check(func(message *bufferHandle) Status {
		return lib.configCheck(unsafe.SliceData(settings), len(settings), frontEnd, message)
	})
}

// NewEngine starts an engine and its worker threads.
func NewEngine(settings []byte, frontEnd FrontEnd) (*Engine, error) {
	lib, err := sharedLibrary()
	if err != nil {
		return nil, err
	}
	var handle engineHandle
	if err := lib.check(func(message *bufferHandle) Status {
		return lib.engineNew(unsafe.SliceData(settings), len(settings), frontEnd, &handle, message)
	}); err != nil {
		return nil, err
	}
	return &Engine{lib: lib, handle: handle}, nil
}

func (e *Engine) call(call func(message *bufferHandle) Status) error {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.handle == 0 {
		return ErrClosed
	}
	return e.lib.check(call)
}

// Push admits or refuses a whole request, and keeps none of its arguments.
// matches is nil, or for each span 0 or 1 + the index of its first matching rule.
// The span count is valid whenever the request parsed.
func (e *Engine) Push(tenant, otlp []byte, matches []uint16) (spans int, err error) {
	err = e.call(func(message *bufferHandle) Status {
		// A registered function goes through reflection, which costs as much as scanning a small request.
		status, _, _ := purego.SyscallN(e.lib.enginePush, uintptr(e.handle),
			uintptr(unsafe.Pointer(unsafe.SliceData(tenant))), uintptr(len(tenant)),
			uintptr(unsafe.Pointer(unsafe.SliceData(otlp))), uintptr(len(otlp)),
			uintptr(unsafe.Pointer(unsafe.SliceData(matches))), uintptr(len(matches)),
			uintptr(unsafe.Pointer(&spans)), uintptr(unsafe.Pointer(message)))
		return Status(status)
	})
	return spans, err
}

// Next waits for a route's next output and lends it to deliver. It returns
// ErrClosed once the engine is closed and the route drained.
func (e *Engine) Next(route Route, deliver func(Output) Outcome) error {
	return e.lend(e.lib.engineNext, route, deliver)
}

// Poll is Next without the wait. It returns ErrEmpty if nothing is ready.
func (e *Engine) Poll(route Route, deliver func(Output) Outcome) error {
	return e.lend(e.lib.enginePoll, route, deliver)
}

func (e *Engine) lend(take func(engineHandle, Route, *outputHandle) Status, route Route, deliver func(Output) Outcome) error {
	return e.call(func(*bufferHandle) Status {
		var output outputHandle
		status := take(e.handle, route, &output)
		if status == statusOK {
			e.lib.engineRelease(e.handle, output, deliver(Output{
				OTLP:   unsafe.Slice(e.lib.outputData(output), e.lib.outputLen(output)),
				Tenant: unsafe.Slice(e.lib.outputTenant(output), e.lib.outputTenantLen(output)),
				Spans:  e.lib.outputSpans(output),
			}))
		}
		return status
	})
}

// Save returns what the engine has learned. It works after Close.
func (e *Engine) Save() ([]byte, error) {
	return e.read(e.lib.engineSave)
}

// Restore loads what Save returned. Call it before the first Push.
func (e *Engine) Restore(saved []byte) error {
	return e.call(func(message *bufferHandle) Status {
		return e.lib.engineRestore(e.handle, unsafe.SliceData(saved), len(saved), message)
	})
}

// Stats takes a snapshot.
func (e *Engine) Stats() (Stats, error) {
	var stats Stats
	encoded, err := e.read(e.lib.engineStats)
	if err == nil {
		err = json.Unmarshal(encoded, &stats)
	}
	return stats, err
}

func (e *Engine) read(call func(engineHandle, *bufferHandle) Status) ([]byte, error) {
	var out bufferHandle
	err := e.call(func(*bufferHandle) Status { return call(e.handle, &out) })
	return e.lib.take(out), err
}

// Close refuses further pushes, and returns once all pending traces are decided.
func (e *Engine) Close() {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.handle != 0 {
		e.lib.engineClose(e.handle)
	}
}

// Free closes the engine, waits for calls in progress and releases its memory.
func (e *Engine) Free() {
	e.Close()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.handle != 0 {
		e.lib.engineFree(e.handle)
		e.handle = 0
	}
}
