# A base that trusts the authorities that the test's machine does, since a
# package mirror may have one of its own.
ARG BASE
FROM ${BASE}
COPY authorities.crt /opt/authorities.crt
ENV PIP_CERT=/opt/authorities.crt NODE_EXTRA_CA_CERTS=/opt/authorities.crt
