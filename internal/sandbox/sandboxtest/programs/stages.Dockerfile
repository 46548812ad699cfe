ARG BASE
FROM --platform=$BUILDPLATFORM $BASE AS tools
ARG GREETING=hello
WORKDIR /out
RUN printf '#!/bin/sh\necho %s "$@"\n' "$GREETING" > greet && chmod 4755 greet \
 && mkdir data && echo kept > data/f && ln -s f data/link && chown -hR 12:34 data && chmod 500 data \
 && head -c 3000000 /dev/zero > large
RUN sleep 600 &

FROM $BASE AS unused
RUN false

FROM ${BASE}
ENV A=1 PATH=/opt/bin:$PATH
ENV A=2 B="$A and two" GOMAXPROCS=7
ARG A=ignored HIDDEN=secret
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
RUN [[ $A$HIDDEN = 2secret && $PWD = / ]] && echo 'app:x:1500:1600::/srv:/bin/sh' >> /etc/passwd
COPY --from=tools /out/greet /opt/bin/
COPY --from=0 /out /opt/all
COPY --chown=app src/ /testbed/
COPY --chmod=600 *.txt /etc/texts/
COPY a.txt /etc/renamed
ADD bundle.tar /opt/bundle
COPY <<EOF /etc/inline
B is "$B"
EOF
RUN <<EOF
#!/usr/bin/env python3
open("/etc/python", "w").write("ran")
EOF
USER app
WORKDIR /testbed
WORKDIR new/er
RUN ["sh", "-c", "id -u > made"]
WORKDIR ../last
CMD ["serve"]
