package liboddtrace

import "fmt"

// Status is why a call failed. Test for one with errors.Is.
type Status uint32

// The statuses of oddtrace.h, in its order.
const (
	statusOK Status = iota
	ErrInvalidArgument
	ErrBadConfig
	ErrBadModel
	ErrMalformed
	ErrFull
	ErrClosed
	ErrTooManyTenants
	ErrBadState
	ErrPanic
	ErrTooLarge
	ErrEmpty
)

func (s Status) Error() string {
	switch s {
	case ErrClosed:
		return "the engine is not running"
	case ErrMalformed:
		return "malformed OTLP"
	default:
		return fmt.Sprintf("liboddtrace returned status %d", uint32(s))
	}
}

// callError is a status with the library's own words for it.
type callError struct {
	status  Status
	message string
}

func (e *callError) Error() string {
	if e.message == "" {
		return e.status.Error()
	}
	return e.message
}

func (e *callError) Unwrap() error { return e.status }
