package harness

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Sprintf formats numbers with thousands separators.
func Sprintf(format string, args ...any) string {
	return message.NewPrinter(language.English).Sprintf(format, args...)
}

// Say prints a line through Sprintf.
func Say(format string, args ...any) { fmt.Println(Sprintf(format, args...)) }

// Main runs a command in a context that ends on an interrupt, and exits with 1 if it fails.
func Main(run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
