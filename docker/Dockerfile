# From the top of the repository: docker build -f docker/Dockerfile -t shardfold .
# Debian replaces its packages with fixed ones, so their versions are not pinned.
# hadolint global ignore=DL3008

FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked && install -s target/release/shardfold /usr/local/bin/

FROM debian:bookworm-slim AS base
# The authorities are for backups to S3. A new volume takes the owner of the directory that it is mounted on.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-log-init --home-dir /data --shell /usr/sbin/nologin shardfold \
    && install -d -o shardfold -g shardfold -m 700 /data /certs

# For compose.yaml: the etcd that the tests run, under the same user as the nodes.
FROM base AS etcd
RUN apt-get update && apt-get install -y --no-install-recommends etcd-server && rm -rf /var/lib/apt/lists/*
USER 10001:10001
ENTRYPOINT ["etcd"]

# For compose.yaml: gives each service a certificate.
FROM base AS certs
RUN install -d -o shardfold -g shardfold -m 700 /out/etcd /out/n1 /out/n2 /out/n3 /out/coordinator
COPY --from=build /usr/local/bin/shardfold /usr/local/bin/
COPY docker/issue-certs /usr/local/bin/
USER 10001:10001
ENTRYPOINT ["issue-certs", "/data", "/out"]

FROM base AS shardfold
COPY --from=build /usr/local/bin/shardfold /usr/local/bin/
USER 10001:10001
# With this address a node refuses to start until it has a password and certificates, or --insecure.
ENV SHARDFOLD_DATA=/data SHARDFOLD_HTTP=0.0.0.0:9200
VOLUME /data
EXPOSE 9200 9300
HEALTHCHECK --interval=5s --start-period=60s CMD ["bash", "-c", ": </dev/tcp/127.0.0.1/9200"]
ENTRYPOINT ["shardfold"]
CMD ["serve"]
