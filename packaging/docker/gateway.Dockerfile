FROM debian:bookworm AS build
COPY . /source
WORKDIR /source
RUN scripts/setup package && make package

FROM debian:bookworm-slim
COPY packaging/docker/install-gateway.sh packaging/docker/run-gateway.sh /usr/local/sbin/
RUN --mount=from=build,source=/source/dist,target=/dist install-gateway.sh /dist/*.deb
ENTRYPOINT ["run-gateway.sh"]
