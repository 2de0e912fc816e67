# Written by `trustveil deploy compose --peers 4 --groups 2`. See docs/guides/deployment.md.
#
#   docker compose up --build                                 generated ratings
#   TRUSTVEIL_EVENTS=./orders.csv docker compose up --build   your own events
#   docker compose run --rm cli status                        the command line
#   docker compose down --volumes                             erase every key and all data

x-container: &container
  image: ${TRUSTVEIL_IMAGE:-trustveil}
  user: "10001:10001"
  read_only: true
  cap_drop: [ALL]
  # Only names on the cluster's own network resolve, so a stopped service's name is not sent out.
  dns: [127.0.0.1]
  logging: {driver: json-file, options: {max-size: 10m, max-file: "3"}}
  security_opt: ["no-new-privileges:true"]
  pull_policy: never

x-scratch: &scratch {type: tmpfs, target: /tmp}

# Asks the service's own process, which says no while a file is damaged or its certificate expired.
# Starting Python for each check would keep a small machine busy.
x-healthcheck: &healthcheck
  test:
    - CMD
    - bash
    - -c
    - exec 3<>/dev/tcp/127.0.0.1/9100 && printf 'GET /health HTTP/1.0\r\n\r\n' >&3 && grep -c '^HTTP.* 200' <&3
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 2m

x-service: &service
  <<: *container
  restart: unless-stopped
  healthcheck: *healthcheck
  networks: [services]
  depends_on:
    setup: {condition: service_completed_successfully}

x-tool: &tool
  <<: *container
  networks: [services]
  environment:
    TRUSTVEIL_CLUSTER: /data/cluster
    TRUSTVEIL_URL: http://127.0.0.1:${TRUSTVEIL_HTTP_PORT:-8000}
  deploy: {resources: {limits: {memory: 4g}}}

services:
  # Makes the network on the first run. It is root, offline, so as to give each volume away.
  setup:
    <<: *container
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: {BASE: "${TRUSTVEIL_BASE:-python:3.11-slim}", ROLE: ""}
    pull_policy: build
    command: deploy setup --peers 4 --groups 2 ${TRUSTVEIL_OPTIONS:-}
    environment:
      TRUSTVEIL_EVENTS: ${TRUSTVEIL_EVENTS:-}
      TRUSTVEIL_RATINGS: ${TRUSTVEIL_RATINGS:-}
      TRUSTVEIL_ITEMS: ${TRUSTVEIL_ITEMS:-}
      TRUSTVEIL_OPTIONS: ${TRUSTVEIL_OPTIONS:-}
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE]
    network_mode: none
    deploy: {resources: {limits: {memory: 4g}}}
    volumes:
      - *scratch
      - {type: bind, source: "${TRUSTVEIL_EVENTS:-/dev/null}", target: /input/events, read_only: true}
      - {type: bind, source: "${TRUSTVEIL_RATINGS:-/dev/null}", target: /input/ratings, read_only: true}
      - {type: bind, source: "${TRUSTVEIL_ITEMS:-/dev/null}", target: /input/items, read_only: true}
      - operator:/data
      - peer-1:/volumes/peer-1
      - peer-2:/volumes/peer-2
      - peer-3:/volumes/peer-3
      - peer-4:/volumes/peer-4
      - superpeer-1a:/volumes/superpeer-1a
      - superpeer-1b:/volumes/superpeer-1b
      - superpeer-2a:/volumes/superpeer-2a
      - superpeer-2b:/volumes/superpeer-2b
      - owner:/volumes/owner
      - dashboard:/volumes/dashboard
      - http:/volumes/http

  peer-1:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-peer
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: {BASE: "${TRUSTVEIL_BASE:-python:3.11-slim}", ROLE: "peer"}
    pull_policy: build
    command: serve peer --config config.toml
    volumes: ["peer-1:/data", *scratch]
    deploy: {resources: {limits: {memory: 4g}}}

  peer-2:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-peer
    command: serve peer --config config.toml
    volumes: ["peer-2:/data", *scratch]
    deploy: {resources: {limits: {memory: 4g}}}

  peer-3:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-peer
    command: serve peer --config config.toml
    volumes: ["peer-3:/data", *scratch]
    deploy: {resources: {limits: {memory: 4g}}}

  peer-4:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-peer
    command: serve peer --config config.toml
    volumes: ["peer-4:/data", *scratch]
    deploy: {resources: {limits: {memory: 4g}}}

  superpeer-1a:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-peer
    command: serve superpeer --config config.toml
    volumes: ["superpeer-1a:/data", *scratch]
    deploy: {resources: {limits: {memory: 1g}}}

  superpeer-1b:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-peer
    command: serve superpeer --config config.toml
    volumes: ["superpeer-1b:/data", *scratch]
    deploy: {resources: {limits: {memory: 1g}}}

  superpeer-2a:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-peer
    command: serve superpeer --config config.toml
    volumes: ["superpeer-2a:/data", *scratch]
    deploy: {resources: {limits: {memory: 1g}}}

  superpeer-2b:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-peer
    command: serve superpeer --config config.toml
    volumes: ["superpeer-2b:/data", *scratch]
    deploy: {resources: {limits: {memory: 1g}}}

  owner:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-owner
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: {BASE: "${TRUSTVEIL_BASE:-python:3.11-slim}", ROLE: "owner"}
    pull_policy: build
    command: serve owner --config config.toml
    volumes: ["owner:/data", *scratch]
    deploy: {resources: {limits: {memory: 4g}}}

  dashboard:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-dashboard
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: {BASE: "${TRUSTVEIL_BASE:-python:3.11-slim}", ROLE: "dashboard"}
    pull_policy: build
    command: serve dashboard --config config.toml
    volumes: ["dashboard:/data", *scratch]
    deploy: {resources: {limits: {memory: 1g}}}
    networks: [services, published]
    ports: ["127.0.0.1:${TRUSTVEIL_PORT:-8080}:8080"]

  http:
    <<: *service
    image: ${TRUSTVEIL_IMAGE:-trustveil}-http
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: {BASE: "${TRUSTVEIL_BASE:-python:3.11-slim}", ROLE: "http"}
    pull_policy: build
    command: serve http --config config.toml
    volumes: ["http:/data", *scratch]
    deploy: {resources: {limits: {memory: 1g}}}
    networks: [services, published]
    ports: ["127.0.0.1:${TRUSTVEIL_HTTP_PORT:-8000}:8000"]

  # Holds the CA, and renews each service's certificate before it expires.
  renewal:
    <<: *tool
    restart: unless-stopped
    command: renew --watch
    volumes: ["operator:/data", *scratch]
    depends_on:
      setup: {condition: service_completed_successfully}

  demo:
    <<: *tool
    command: demo --here --url http://http:8000
    volumes: ["operator:/data", *scratch]
    depends_on:
      peer-1: {condition: service_healthy}
      peer-2: {condition: service_healthy}
      peer-3: {condition: service_healthy}
      peer-4: {condition: service_healthy}
      superpeer-1a: {condition: service_healthy}
      superpeer-1b: {condition: service_healthy}
      superpeer-2a: {condition: service_healthy}
      superpeer-2b: {condition: service_healthy}
      owner: {condition: service_healthy}
      dashboard: {condition: service_healthy}
      http: {condition: service_healthy}

  # Holds the CA and the operator's credential, and no service's key or data.
  cli:
    <<: *tool
    profiles: [tools]
    volumes: ["operator:/data", *scratch]

  # Sees every volume as one cluster folder, for `backup` and `check`.
  maintenance:
    <<: *tool
    profiles: [tools]
    volumes:
      - *scratch
      - operator:/data
      - peer-1:/data/cluster/services/peer-1
      - peer-2:/data/cluster/services/peer-2
      - peer-3:/data/cluster/services/peer-3
      - peer-4:/data/cluster/services/peer-4
      - superpeer-1a:/data/cluster/services/superpeer-1a
      - superpeer-1b:/data/cluster/services/superpeer-1b
      - superpeer-2a:/data/cluster/services/superpeer-2a
      - superpeer-2b:/data/cluster/services/superpeer-2b
      - owner:/data/cluster/services/owner
      - dashboard:/data/cluster/services/dashboard

networks:
  services: {internal: true}
  # Ports can be published only from a network that is not internal. This one has no NAT.
  published:
    driver_opts: {com.docker.network.bridge.enable_ip_masquerade: "false"}

volumes:
  operator: {}
  peer-1: {}
  peer-2: {}
  peer-3: {}
  peer-4: {}
  superpeer-1a: {}
  superpeer-1b: {}
  superpeer-2a: {}
  superpeer-2b: {}
  owner: {}
  dashboard: {}
  http: {}
