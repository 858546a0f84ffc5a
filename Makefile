# Needs Rust, Go, a C++ compiler and Python. Other tools are installed into .tools/ on first use.

OCB_VERSION := v0.165.0
GOLANGCI_LINT_VERSION := v2.15.0
TORCH_VERSION := 2.16.0

TOOLS := $(CURDIR)/.tools
CARGO_TARGET_DIR ?= $(CURDIR)/target
RELEASE := $(CARGO_TARGET_DIR)/release
OCB := $(TOOLS)/ocb-$(OCB_VERSION)/builder
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
JAEGER_BINARY := $(TOOLS)/jaeger
PYTHON_ENV := $(TOOLS)/python
TORCH_PACKAGES := $(TOOLS)/torch-$(TORCH_VERSION)
GO_MODULES := collector-build/anomaly tests
COMPONENT_SOURCES := $(shell find collector-build -name '*.go' -not -name '*_test.go')
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PACKAGE := oddtrace-$(VERSION)-linux-$(shell uname -m)

export LIBTORCH ?= $(TORCH_PACKAGES)/torch
# The flags that ocb builds with, so that every Go build shares one cache.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

.DELETE_ON_ERROR:
.PHONY: build engine trainer demo test test-rust test-components test-e2e test-trainer \
	lint soak bench package clean

build: engine dist/bin/otelcol-oddtrace

engine:
	cargo build --release --locked
	install -CD $(RELEASE)/oddtrace dist/bin/oddtrace
	install -CD $(RELEASE)/liboddtrace_ffi.so dist/lib/liboddtrace.so
	install -CD -m 644 ffi/include/oddtrace.h dist/include/oddtrace.h

target/collector/go.mod: collector-build/manifest.yaml collector-build/anomaly/go.mod $(OCB)
	mkdir -p $(@D)
	$(OCB) --config $< --skip-compilation

dist/bin/otelcol-oddtrace: target/collector/go.mod $(COMPONENT_SOURCES)
	go build -C target/collector -ldflags='-s -w' -o $(CURDIR)/$@

trainer: | $(LIBTORCH)
	cargo build --release --locked -p oddtrace-train
	install -CD $(RELEASE)/oddtrace-train dist/bin/oddtrace-train

# TRACES=FILE streams a recording in place of simulated traffic. JAEGER=HOST also exports there.
demo: build target/programs/demo
	@target/programs/demo -traces "$$TRACES" -jaeger "$$JAEGER"

# Both take their options in ARGS; ARGS=-h lists them.
soak bench: %: build target/programs/%
	target/programs/$@ $(ARGS)

$(addprefix target/programs/,demo soak bench): $(shell find tests -name '*.go' -o -name go.mod)
	go build -C tests -o $(CURDIR)/$@ ./cmd/$(@F)

test: test-rust test-components test-e2e

test-rust:
	cargo test --locked

# -count=1, because Go's test cache cannot see that the library or a binary has changed.
test-components: engine $(PYTHON_ENV)/installed
	ODDTRACE_LIBRARY=$(CURDIR)/dist/lib/liboddtrace.so ODDTRACE_TEST_PYTHON=$(PYTHON_ENV)/bin/python \
		go test -C collector-build/anomaly -count=1 ./...

test-e2e: package $(JAEGER_BINARY)
	go test -C tests -count=1 -timeout 30m -v ./e2e $(ARGS)

test-trainer: | $(LIBTORCH)
	cargo test --release --locked -p oddtrace-train

# The release profile, so that the trainer's C++ bindings are compiled only once.
lint: $(GOLANGCI_LINT) $(PYTHON_ENV)/installed | $(LIBTORCH)
	cargo fmt --all --check
	cargo clippy --release --locked --all-targets -- -D warnings
	cargo clippy --release --locked --all-targets -p oddtrace-train -- -D warnings
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --release --locked --manifest-path fuzz/Cargo.toml --target-dir $(CARGO_TARGET_DIR) -- -D warnings
	! gofmt -l $(GO_MODULES) | grep .
	for module in $(GO_MODULES); do (cd $$module && $(GOLANGCI_LINT) run) || exit; done
	$(PYTHON_ENV)/bin/ruff check --no-cache $$(git ls-files '*.py')
	$(PYTHON_ENV)/bin/ruff format --no-cache --check $$(git ls-files '*.py')
	$(PYTHON_ENV)/bin/mypy --strict --cache-dir target/mypy $$(git ls-files '*.py')
	shellcheck .ci/run $$(git ls-files '*.sh')

package: build
	rm -rf target/package && mkdir target/package
	tar -czf target/package/$(PACKAGE).tar.gz --transform 's,^dist/,,;s,^,$(PACKAGE)/,' \
		dist/bin/otelcol-oddtrace dist/bin/oddtrace dist/lib dist/include config docs LICENSE README.md
	@echo "Wrote target/package/$(PACKAGE).tar.gz"

clean:
	rm -rf dist target

$(OCB):
	GOBIN=$(@D) go install go.opentelemetry.io/collector/cmd/builder@$(OCB_VERSION)

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(JAEGER_BINARY): tests/jaeger/go.mod
	go build -C tests/jaeger -o $@ github.com/jaegertracing/jaeger/cmd/jaeger

$(PYTHON_ENV)/installed: tests/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

# PyPI's torch asks for gigabytes of CUDA libraries. Its CPU library links only these two.
$(TORCH_PACKAGES)/torch:
	python3 -m pip install --quiet --no-deps --no-compile --target $(@D) torch==$(TORCH_VERSION)
	python3 -m pip install --quiet --target $(@D) 'cuda-toolkit[cudart,cupti]==13.2.2'
