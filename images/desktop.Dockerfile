# The standard image with a desktop. Build it with `spaces image build desktop`.
ARG BASE=agent-spaces/standard
FROM ${BASE}

RUN apt-get -q -o Acquire::Retries=3 update \
 && DEBIAN_FRONTEND=noninteractive apt-get -qy -o Acquire::Retries=3 -o Dpkg::Options::=--force-unsafe-io \
      install --no-install-recommends \
      chromium fonts-dejavu-core fonts-liberation fonts-noto-color-emoji fonts-wqy-microhei \
      novnc openbox tigervnc-standalone-server websockify \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# Debian has no code-server. conda-forge's comes with the Node that it needs, and rattler installs both.
ARG CODE_SERVER=code-server=4
ARG RATTLER_VERSION=0.28.0
RUN cd "$(mktemp -d)" \
 && pip install --no-cache-dir --only-binary :all: --target . "py-rattler==${RATTLER_VERSION}" \
 && HOME=$PWD python3 -c 'import asyncio, os, sys, rattler; \
packages = asyncio.run(rattler.solve(["conda-forge"], sys.argv[1:], virtual_packages=rattler.VirtualPackage.detect())); \
asyncio.run(rattler.install(packages, "/opt/code-server", show_progress=False)); \
os._exit(0)' "${CODE_SERVER}" \
 && rm -rf "$PWD"

# conda's launcher needs an activated environment. code-server's own needs only to find Node.
RUN ln -sf /opt/code-server/bin/node /opt/code-server/share/code-server/lib/node \
 && ln -s /opt/code-server/share/code-server/bin/code-server /usr/local/bin/code-server \
 && HOME=/tmp/home code-server --version \
 && rm -rf /tmp/home
