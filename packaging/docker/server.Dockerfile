FROM python:3.11-slim-bookworm
RUN --mount=target=/source,rw /source/packaging/docker/install-server.sh /opt/palisade /source
RUN install -d -m 700 -o 4807 -g 4807 /var/lib/palisade
ENV PATH=/opt/palisade/bin:$PATH PALISADE_DATA_DIR=/var/lib/palisade
USER 4807:4807
ENTRYPOINT ["palisade"]
