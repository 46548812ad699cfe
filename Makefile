# CONTRIBUTING.md describes each target.

BIN ?= bin
PREFIX ?= ~/.local
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
SDKS ?= typescript python
export CGO_ENABLED := 0

.PHONY: build install dist guest-image demo test test-all test-vm test-image test-load test-faults test-fuzz test-model lint generate bench clean

# The guest runs inside spaces, which are Linux whatever the host is.
# -s -w leaves out the symbols and debug information, which stack traces do not need.
build:
	go build -ldflags='-s -w' -o '$(BIN)/spaces' ./cmd/spaces
	GOOS=linux go build -ldflags='-s -w' -o '$(BIN)/spaces-guest' ./cmd/spaces-guest

# Not every shell expands the tilde of PREFIX=~/x.
install: to = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
install: build
	mkdir -p '$(to)/bin' '$(to)/share/bash-completion/completions' '$(to)/share/zsh/site-functions' '$(to)/share/fish/vendor_completions.d'
	install -m 755 '$(BIN)/spaces' '$(BIN)/spaces-guest' '$(to)/bin'
	'$(BIN)/spaces' completion bash >'$(to)/share/bash-completion/completions/spaces'
	'$(BIN)/spaces' completion zsh >'$(to)/share/zsh/site-functions/_spaces'
	'$(BIN)/spaces' completion fish >'$(to)/share/fish/vendor_completions.d/spaces.fish'

dist:
	@scripts/dist '$(DIST)' $(PLATFORMS) $(SDKS)

# GOARCH chooses the image's architecture. The packer runs here, whatever that is.
guest-image:
	GOOS=linux go build -ldflags='-s -w' -o '$(BIN)/guest-image/spaces-guest' ./cmd/spaces-guest
	GOOS= GOARCH= go run ./deploy/guestimage '$(BIN)/guest-image/spaces-guest' '$(BIN)/guest-image.tar'
	@rm -r '$(BIN)/guest-image'

demo: build
	@examples/demo/run '$(BIN)/spaces'

test:
	@scripts/test

test-all:
	@scripts/test-all

test-vm:
	@scripts/test-all vm

test-image:
	@scripts/test-all image

test-load:
	go test -count=1 -v -timeout 20m ./test/stress -run '^TestLoad' -long

test-faults:
	go test -count=1 -v -timeout 30m ./test/stress -run '^TestFault' -long

test-fuzz:
	@scripts/test-fuzz '$(RUN)'

test-model: build
	@scripts/test-model '$(BIN)/spaces' '$(HUMANEVAL)'

lint:
	@scripts/lint

generate:
	@scripts/generate

bench: build
	@USER_ID='$(USER_ID)' scripts/bench '$(BIN)' '$(HUMANEVAL)' -run '$(RUN)'

clean:
	rm -rf bin dist .cache
