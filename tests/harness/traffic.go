package harness

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Run returns a program's standard output. Its standard error is part of any error.
func Run(ctx context.Context, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), strings.Join(args, " "), err, &stderr)
	}
	return stdout, err
}

// Oddtrace runs the command-line tool.
func Oddtrace(ctx context.Context, args ...string) ([]byte, error) {
	return Run(ctx, Path("dist/bin/oddtrace"), args...)
}

// Simulate writes simulated traffic and its labels into dir.
func Simulate(ctx context.Context, dir string, flags ...string) (recording, labels string, err error) {
	recording, labels = filepath.Join(dir, "simulated.otlp.zst"), filepath.Join(dir, "simulated.labels.csv")
	_, err = Oddtrace(ctx, append([]string{"simulate", "--out", recording, "--labels", labels}, flags...)...)
	return recording, labels, err
}

// Replay returns once the address has accepted all of a recording, at full speed unless the flags
// set a pace.
func Replay(ctx context.Context, recording, address string, flags ...string) error {
	_, err := Oddtrace(ctx, append([]string{"replay", recording, "--endpoint", "http://" + address}, flags...)...)
	return err
}

// ReadRecording hands each request of an .otlp.zst file to consume. It decodes with pdata, so it
// is independent of the product's own readers.
func ReadRecording(path string, consume func(ptrace.Traces)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	stream, err := zstd.NewReader(file)
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		var size uint32
		if err := binary.Read(stream, binary.BigEndian, &size); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		request := make([]byte, size)
		_, readErr := io.ReadFull(stream, request)
		traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(request)
		if err = errors.Join(readErr, err); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		consume(traces)
	}
}

// ReadJSONLines hands each request that the file exporter wrote to consume.
func ReadJSONLines(path string, consume func(ptrace.Traces)) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(text) {
		traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		consume(traces)
	}
	return nil
}

// ReadCSV returns each row of a file by the names in its header.
func ReadCSV(path string) ([]map[string]string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	records, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil || len(records) == 0 {
		return nil, err
	}
	rows := make([]map[string]string, len(records)-1)
	for i, record := range records[1:] {
		rows[i] = map[string]string{}
		for column, name := range records[0] {
			rows[i][name] = record[column]
		}
	}
	return rows, nil
}
