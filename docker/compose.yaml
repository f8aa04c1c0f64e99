# etcd, three shard nodes and a coordinator, with TLS everywhere. Only the coordinator's HTTPS port is published.
#
#   export SHARDFOLD_ADMIN_PASSWORD=...    # 12 characters or more
#   docker compose -f docker/compose.yaml up --build -d
#   docker compose -f docker/compose.yaml cp coordinator:/certs/ca.crt .
#   curl --cacert ca.crt -u admin https://localhost:9200/_cluster/health

name: shardfold

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *confined
  build: {context: .., dockerfile: docker/Dockerfile, target: shardfold}
  restart: unless-stopped
  # Time to hand over primaries and to flush.
  stop_grace_period: 1m
  depends_on: [etcd]
  environment:
    SHARDFOLD_ETCD: https://etcd:2379
    SHARDFOLD_GRPC: 0.0.0.0:9300
    SHARDFOLD_CERTS: /certs
    SHARDFOLD_ADMIN_PASSWORD: ${SHARDFOLD_ADMIN_PASSWORD:?choose a password of at least 12 characters for the user admin}
    SHARDFOLD_MEMORY: ${SHARDFOLD_MEMORY:-1GiB}

services:
  certs:
    <<: *confined
    build: {context: .., dockerfile: docker/Dockerfile, target: certs}
    network_mode: none
    volumes:
      - authority:/data
      - etcd-certs:/out/etcd
      - n1-certs:/out/n1
      - n2-certs:/out/n2
      - n3-certs:/out/n3
      - coordinator-certs:/out/coordinator

  etcd:
    <<: *confined
    build: {context: .., dockerfile: docker/Dockerfile, target: etcd}
    restart: unless-stopped
    depends_on:
      certs: {condition: service_completed_successfully}
    command:
      - --data-dir=/data/etcd
      - --auto-compaction-retention=1h
      - --listen-client-urls=https://0.0.0.0:2379
      - --advertise-client-urls=https://etcd:2379
      - --cert-file=/certs/tls.crt
      - --key-file=/certs/tls.key
      - --trusted-ca-file=/certs/ca.crt
      - --client-cert-auth
    volumes: [etcd-data:/data, etcd-certs:/certs:ro]

  n1:
    <<: *node
    command: [serve, --node=n1, --advertise=n1, --roles=shard]
    volumes: [n1-data:/data, n1-certs:/certs:ro]

  n2:
    <<: *node
    command: [serve, --node=n2, --advertise=n2, --roles=shard]
    volumes: [n2-data:/data, n2-certs:/certs:ro]

  n3:
    <<: *node
    command: [serve, --node=n3, --advertise=n3, --roles=shard]
    volumes: [n3-data:/data, n3-certs:/certs:ro]

  coordinator:
    <<: *node
    command: [serve, --node=coordinator, --advertise=coordinator, --roles=coordinator]
    volumes: [coordinator-data:/data, coordinator-certs:/certs:ro]
    ports: ["127.0.0.1:9200:9200"]

volumes:
  authority:
  etcd-certs:
  etcd-data:
  n1-certs:
  n1-data:
  n2-certs:
  n2-data:
  n3-certs:
  n3-data:
  coordinator-certs:
  coordinator-data:
