package core

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"

	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

const (
	storageKey     = "baselines"
	storageTimeout = 10 * time.Second
)

var saveInterval = time.Minute // Tests shorten it.

// baselines keeps what the engine learned across reloads and, given storage, across restarts.
// Losing them costs only a warm-up, so no failure here stops the Collector.
type baselines struct {
	who     identity
	engine  *liboddtrace.Engine
	health  *health
	logger  *zap.Logger
	storage storage.Client // nil without baseline_storage
}

func findStorage(host component.Host, id *component.ID) (storage.Extension, error) {
	if id == nil {
		return nil, nil
	}
	extension, ok := host.GetExtensions()[*id]
	if !ok {
		return nil, fmt.Errorf("baseline_storage: %q is not listed in service::extensions", id)
	}
	store, ok := extension.(storage.Extension)
	if !ok {
		return nil, fmt.Errorf("baseline_storage: %q is not a storage extension", id)
	}
	return store, nil
}

// restore prefers what a reload carried over, which is never older than what storage has.
func (b *baselines) restore(ctx context.Context, store storage.Extension) {
	if store != nil {
		b.attempt(ctx, "cannot open baseline_storage, so baselines will not be saved", func(ctx context.Context) error {
			client, err := store.GetClient(ctx, b.who.kind, b.who.id, b.who.pipeline)
			if err == nil {
				b.storage = client
			}
			return err
		})
	}
	carried, _ := carriedOver.LoadAndDelete(b.who)
	saved, _ := carried.([]byte)
	b.attempt(ctx, "cannot restore the saved baselines, so learning starts over", func(ctx context.Context) (err error) {
		if saved == nil && b.storage != nil {
			saved, err = b.storage.Get(ctx, storageKey)
		}
		if err != nil || saved == nil {
			return err
		}
		if err = b.engine.Restore(saved); err == nil {
			b.logger.Info("Restored baselines", zap.Int("bytes", len(saved)))
		}
		return err
	})
}

// save returns the baselines, or nil if the engine could not give them.
func (b *baselines) save(ctx context.Context) (saved []byte) {
	b.attempt(ctx, "cannot save the baselines", func(ctx context.Context) (err error) {
		if saved, err = b.engine.Save(); err != nil || b.storage == nil {
			return err
		}
		if err = b.storage.Set(ctx, storageKey, saved); err == nil {
			b.health.set(storageConcern, nil)
		}
		return err
	})
	return saved
}

func (b *baselines) close(ctx context.Context) {
	if saved := b.save(ctx); saved != nil {
		carriedOver.Store(b.who, saved)
	}
	if b.storage != nil {
		b.attempt(ctx, "cannot close baseline_storage", b.storage.Close)
	}
}

// attempt reports a step's failure. That includes a panic, which is how
// file_storage's database answers some kinds of damage to its file.
func (b *baselines) attempt(ctx context.Context, failure string, step func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	var err error
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", failure, err)
			b.logger.Error("Trouble with saved baselines", zap.Error(err))
			b.health.set(storageConcern, err)
		}
	}()
	err = step(ctx)
}
