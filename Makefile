# CONTRIBUTING.md describes each target.

BIN ?= bin
export CGO_ENABLED := 0

.PHONY: build demo test test-vm test-model lint generate bench clean

# The guest runs inside spaces, which are Linux whatever the host is.
build:
	go build -o '$(BIN)/spaces' ./cmd/spaces
	GOOS=linux go build -ldflags='-s -w' -o '$(BIN)/spaces-guest' ./cmd/spaces-guest

demo: build
	@examples/demo/run '$(BIN)/spaces'

test:
	@scripts/test

test-vm:
	@scripts/test vm

test-model: build
	@scripts/test-model '$(BIN)/spaces' '$(HUMANEVAL)'

lint:
	@scripts/lint

generate:
	@scripts/generate

bench: build
	@scripts/bench -spaces '$(BIN)/spaces' -humaneval '$(HUMANEVAL)' -run '$(RUN)'

clean:
	rm -rf bin .cache
