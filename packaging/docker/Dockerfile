# From the repository's root: docker build --file packaging/docker/Dockerfile --tag hopwire .

FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --profile fastest --path server --root /built

FROM debian:bookworm-slim
# Roots for TLS to Postgres, Redis and Kafka, and curl for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /data hopwire \
    && install --directory --owner hopwire --group hopwire --mode 700 /data
COPY --from=build /built/bin/hopwire /usr/local/bin/

USER 10001:10001
WORKDIR /data
VOLUME /data
# A backup to standard output is first made in TMPDIR, and is as large as the data.
ENV HOPWIRE_DATA_DIR=/data \
    TMPDIR=/data \
    HOPWIRE_LISTEN=0.0.0.0:8080
EXPOSE 8080
# Not /readyz, whose being asked tells the server that a load balancer needs time at a stop.
HEALTHCHECK --interval=10s --timeout=3s --start-period=30s \
    CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8080/healthz"]
ENTRYPOINT ["hopwire"]
