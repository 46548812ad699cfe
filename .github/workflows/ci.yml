# What a hosted runner can do. The whole suite is .ci/run, which needs root on
# Debian 12 with cgroup v1. CONTRIBUTING.md says how the two differ.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Install the linters, at the versions of .ci/run
        run: |
          pinned() { grep -oP "^readonly .*\b$1=\K\S+" .ci/run; }
          go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(pinned golangci_lint)"
          pipx install "ruff==$(pinned ruff)"
      - run: make lint

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Install what the tests use
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends bubblewrap busybox-static postgresql python3-flask python3-venv
      # AppArmor would need a profile for each test's program, and the runner is thrown away.
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Start the user's systemd, which hands out cgroups
        run: |
          sudo loginctl enable-linger "$USER"
          sudo systemctl start "user@$(id -u).service"
          echo "XDG_RUNTIME_DIR=/run/user/$(id -u)" >>"$GITHUB_ENV"
      - run: make test
      # What needs root is skipped and named, which CI=true would count as a failure.
      - run: make test-all CI=false

  dist:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    needs: [lint, test]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make dist GOFLAGS=-trimpath
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error
