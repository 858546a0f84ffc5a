package liboddtrace

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheVariableWinsOverTheDistributionWhichWinsOverTheLoader(t *testing.T) {
	dist := t.TempDir()
	executable := filepath.Join(dist, "bin", "otelcol-oddtrace")
	name := locate("", executable)
	assert.Equal(t, filepath.Base(name), name)

	beside := filepath.Join(dist, "lib", name)
	require.NoError(t, os.Mkdir(filepath.Dir(beside), 0o700))
	require.NoError(t, os.WriteFile(beside, nil, 0o600))
	assert.Equal(t, beside, locate("", executable))
	assert.Equal(t, "/elsewhere.so", locate("/elsewhere.so", executable))
}

func TestALoadErrorGivesThePathAndTheCause(t *testing.T) {
	_, err := load("/no/such/liboddtrace.so")
	assert.ErrorContains(t, err, "cannot load /no/such/liboddtrace.so")
	assert.ErrorContains(t, err, "such file")
}

func TestALibraryOfAnotherABIIsRefused(t *testing.T) {
	_, err := open(locate(os.Getenv(pathVariable), ""), abiVersion+1)
	assert.ErrorContains(t, err, "it has ABI version 1 and this Collector needs 2")
}

func TestAFreedEngineIsNeverTouched(t *testing.T) {
	engine, err := NewEngine([]byte("{}"), ByMode)
	require.NoError(t, err)
	engine.Free()
	engine.Free()
	_, err = engine.Push(nil, nil, nil)
	assert.ErrorIs(t, err, ErrClosed)
	_, err = engine.Stats()
	assert.ErrorIs(t, err, ErrClosed)
}
