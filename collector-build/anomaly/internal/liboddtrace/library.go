// Package liboddtrace binds the engine's C ABI (oddtrace.h) without cgo.
package liboddtrace

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

const (
	abiVersion   = 1
	pathVariable = "ODDTRACE_LIBRARY"
)

// Handles to objects that the library owns.
type (
	bufferHandle uintptr
	engineHandle uintptr
	outputHandle uintptr
)

type library struct {
	bufferData func(bufferHandle) *byte
	bufferLen  func(bufferHandle) int
	bufferFree func(bufferHandle)

	configCheck func(json *byte, size int, frontEnd FrontEnd, message *bufferHandle) Status

	engineNew     func(json *byte, size int, frontEnd FrontEnd, out *engineHandle, message *bufferHandle) Status
	enginePush    uintptr // an address: see Engine.Push
	engineNext    func(e engineHandle, route Route, out *outputHandle) Status
	enginePoll    func(e engineHandle, route Route, out *outputHandle) Status
	engineRelease func(e engineHandle, output outputHandle, outcome Outcome)
	engineClose   func(engineHandle)
	engineSave    func(e engineHandle, out *bufferHandle) Status
	engineRestore func(e engineHandle, saved *byte, size int, message *bufferHandle) Status
	engineStats   func(e engineHandle, out *bufferHandle) Status
	engineFree    func(engineHandle)

	outputData      func(outputHandle) *byte
	outputLen       func(outputHandle) int
	outputTenant    func(outputHandle) *byte
	outputTenantLen func(outputHandle) int
	outputSpans     func(outputHandle) int
}

// The library is never unloaded, since its threads may outlive a component.
var sharedLibrary = sync.OnceValues(func() (*library, error) {
	executable, _ := os.Executable() // Unknown only where /proc is missing; the loader's path still works.
	return load(locate(os.Getenv(pathVariable), executable))
})

// locate returns the override, else the library in ../lib beside the
// executable, else a bare name for the loader to search for.
func locate(override, executable string) string {
	if override != "" {
		return override
	}
	name := "liboddtrace.so"
	if runtime.GOOS == "darwin" {
		name = "liboddtrace.dylib"
	}
	beside := filepath.Join(filepath.Dir(executable), "..", "lib", name)
	if _, err := os.Stat(beside); err == nil && filepath.IsAbs(beside) {
		return beside
	}
	return name
}

func load(path string) (*library, error) {
	lib, err := open(path, abiVersion)
	if err != nil {
		return nil, fmt.Errorf("cannot load %s (looked for in $%s, then in ../lib beside the executable, then on the loader's path): %w",
			path, pathVariable, err)
	}
	return lib, nil
}

func open(path string, wantVersion uint32) (*library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	var version func() uint32
	if err := bind(handle, "abi_version", &version); err != nil {
		return nil, err
	}
	if got := version(); got != wantVersion {
		return nil, fmt.Errorf("it has ABI version %d and this Collector needs %d", got, wantVersion)
	}

	lib := new(library)
	for name, function := range map[string]any{
		"buffer_data":       &lib.bufferData,
		"buffer_len":        &lib.bufferLen,
		"buffer_free":       &lib.bufferFree,
		"config_check":      &lib.configCheck,
		"engine_new":        &lib.engineNew,
		"engine_push":       &lib.enginePush,
		"engine_next":       &lib.engineNext,
		"engine_poll":       &lib.enginePoll,
		"engine_release":    &lib.engineRelease,
		"engine_close":      &lib.engineClose,
		"engine_save":       &lib.engineSave,
		"engine_restore":    &lib.engineRestore,
		"engine_stats":      &lib.engineStats,
		"engine_free":       &lib.engineFree,
		"output_data":       &lib.outputData,
		"output_len":        &lib.outputLen,
		"output_tenant":     &lib.outputTenant,
		"output_tenant_len": &lib.outputTenantLen,
		"output_spans":      &lib.outputSpans,
	} {
		if err := bind(handle, name, function); err != nil {
			return nil, err
		}
	}
	return lib, nil
}

func bind(handle uintptr, name string, function any) error {
	address, err := purego.Dlsym(handle, "oddtrace_"+name)
	if err != nil {
		return err
	}
	if bare, ok := function.(*uintptr); ok {
		*bare = address
	} else {
		purego.RegisterFunc(function, address)
	}
	return nil
}

// take copies a buffer into Go's heap and frees it.
func (l *library) take(buffer bufferHandle) []byte {
	if buffer == 0 {
		return nil
	}
	defer l.bufferFree(buffer)
	return bytes.Clone(unsafe.Slice(l.bufferData(buffer), l.bufferLen(buffer)))
}

// check runs a call that may leave a message, and turns its status into an error.
func (l *library) check(call func(message *bufferHandle) Status) error {
	var message bufferHandle
	status := call(&message)
	if status == statusOK {
		return nil
	}
	return &callError{status: status, message: string(l.take(message))}
}
