# CONTRIBUTING.md describes each target.

BIN ?= bin
export CGO_ENABLED := 0

.PHONY: build demo test test-vm lint bench clean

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

lint:
	@scripts/lint

bench: build
	@scripts/bench -spaces '$(BIN)/spaces' -humaneval '$(HUMANEVAL)' -run '$(RUN)'

clean:
	rm -rf bin .cache
