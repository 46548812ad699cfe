# A task's image, with no download: a tool from a stage of its own, a project, and an account.
ARG BASE
FROM $BASE AS tools
ARG BASE
LABEL spaces-bench=$BASE
RUN mkdir /out && cp -r /usr/lib/python3*/json /out/ && python3 -m compileall -qf /out

FROM $BASE
ARG BASE
LABEL spaces-bench=$BASE
ARG ROUND
ENV PATH=/opt/tools:$PATH
RUN useradd -m app && echo "$ROUND" > /etc/round
COPY --from=tools /out /opt/tools
WORKDIR /testbed
COPY --chown=app project .
RUN python3 -m compileall -q .
USER app
RUN cat /etc/round > ~/round
