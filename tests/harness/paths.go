// Package harness runs the programs in dist/ as real processes on loopback. The end-to-end tests,
// the demo, the soak and the benchmark share it.
package harness

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"
)

var root = sync.OnceValue(func() string {
	dir, _ := filepath.Abs(".")
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "collector-build")); err == nil {
			return dir
		}
	}
	panic("the working directory is not inside an oddtrace checkout")
})

// Path is the absolute path of a file in the checkout.
func Path(name string) string { return filepath.Join(root(), name) }

// Shared is the path of a file among the recordings and tools that are kept outside the checkout,
// and whether it is there.
func Shared(name string) (string, bool) {
	path := filepath.Join(cmp.Or(os.Getenv("ODDTRACE_SHARED"), Path("../shared")), name)
	_, err := os.Stat(path)
	return path, err == nil
}

// Recording is the path of a shared recording, and whether it is there.
func Recording(name string) (string, bool) { return Shared("data/" + name + ".otlp.zst") }
