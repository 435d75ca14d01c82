# One image: tpucache, tpucache-operator, and the Python package in /opt/tpucache/python.
# `docker build -f Containerfile .` compiles them. `make image` puts this machine's own build in
# place of the first stage, and so pulls nothing.

FROM docker.io/library/rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
WORKDIR /src
COPY . .
RUN make build && image/assemble /rootfs

FROM scratch
COPY --from=build /rootfs /
LABEL org.opencontainers.image.title=tpucache org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["tpucache"]
