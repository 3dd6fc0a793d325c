# Build it at the top of the repository: docker build -f packaging/Dockerfile -t spoolway .
# image.sh makes the same image without Docker. It reads USER, ENTRYPOINT and CMD from here, and
# splits them at spaces.
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --all-features \
  && packaging/image-layer.sh target/release/spoolway /layer.tar \
  && mkdir /image && tar -xf /layer.tar -C /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/usr/bin/spoolway"]
CMD ["run", "--watch", "/etc/spoolway"]
