# A task's image, in the manner of SWE-bench: tools from apt, and a project in /testbed.
ARG BASE=debian:bookworm-slim
FROM $BASE

RUN apt-get -q update \
 && DEBIAN_FRONTEND=noninteractive apt-get -qy install --no-install-recommends git python3

# The project is the Tornado web framework, which Debian ships with its tests.
WORKDIR /testbed
RUN cd /tmp && apt-get -q download python3-tornado && dpkg-deb -x python3-tornado*.deb package \
 && mv package/usr/lib/python3/dist-packages/tornado /testbed/ && rm -r package ./*.deb

COPY issue_test.py tornado/test/
RUN echo __pycache__ > .gitignore && git init -q && git add . && git commit -qm 'The task'
