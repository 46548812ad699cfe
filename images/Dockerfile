# The standard image, for amd64 and arm64. Build it with `spaces image build`.
# It keeps to what the engine's own builder knows, so it needs no BuildKit.
# Debian 13 has Node 20. Debian 12 works as a base too, with Node 18.
ARG BASE=debian:trixie-slim
FROM ${BASE}

# Without EXTERNALLY-MANAGED, a plain `pip install` works in a space.
RUN apt-get -q -o Acquire::Retries=3 update \
 && DEBIAN_FRONTEND=noninteractive apt-get -qy -o Acquire::Retries=3 -o Dpkg::Options::=--force-unsafe-io \
      install --no-install-recommends \
      ca-certificates curl git nodejs npm procps python-is-python3 python3 python3-pip python3-venv unzip \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /usr/lib/python3*/EXTERNALLY-MANAGED

RUN pip install --no-cache-dir --only-binary :all: ipykernel matplotlib numpy pandas

# The package for each platform holds Bun itself, and needs no install script.
ARG BUN_VERSION=1.5.0
RUN cpu=$(uname -m | sed s/x86_64/x64/) \
 && cd "$(mktemp -d)" \
 && npm pack --cache cache --loglevel error "@oven/bun-linux-${cpu}@${BUN_VERSION}" \
 && tar -xzf ./*.tgz \
 && install -m 755 package/bin/bun /usr/local/bin/bun \
 && ln -s bun /usr/local/bin/bunx \
 && rm -rf "$PWD"

ENV LANG=C.UTF-8
