# docker compose up --detach --wait
# docker compose exec controller cat /secrets/token/value
# See docs/deployment.md.
name: codes

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Running segments take up to 25 s to hand back their checkpoints. Every service needs a period,
  # since Podman 4.3 kills a container at once if it has none.
  stop_grace_period: 60s
  logging:
    driver: json-file # Podman has no `local` driver, and it ignores `max-file`
    options: {max-size: 10m, max-file: "3"}

x-build: &build
  context: .
  dockerfile: docker/Dockerfile
  target: service
  args:
    TORCH_INDEX: ${TORCH_CPU_INDEX:-}

x-codes: &codes
  <<: *confined
  build: *build
  init: true

x-ray-node: &ray-node
  <<: *codes
  # A limit, not a reservation. With less than 10 GB, Ray may keep its object store on disk.
  shm_size: 12gb

x-token: &token
  CODES_TOKEN_FILE: /secrets/token/value

x-database: &database
  CODES_DATABASE_URL: postgresql://codes@postgres/codes
  CODES_DATABASE_PASSWORD_FILE: /secrets/database/value

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 2m

services:
  secrets:
    <<: *codes
    command: [python, /opt/codes/make_secrets.py, /secrets/token/value, /secrets/database/value]
    restart: "no"
    network_mode: none
    volumes:
      - token:/secrets/token
      - database-password:/secrets/database

  postgres:
    <<: *confined
    image: postgres:17.5-bookworm
    user: "999:999"
    environment:
      POSTGRES_USER: codes
      POSTGRES_DB: codes
      POSTGRES_PASSWORD_FILE: /secrets/database/value
    shm_size: 256mb
    networks: [database]
    volumes:
      - database:/var/lib/postgresql/data
      - database-password:/secrets/database:ro
    healthcheck:
      <<: *health
      # Over TCP, because the server that sets up a new database answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=codes]
    depends_on:
      secrets: {condition: service_completed_successfully}

  head:
    <<: *ray-node
    command: [codes, head, --host, 0.0.0.0]
    environment: *token
    networks: [ray]
    volumes:
      - token:/secrets/token:ro
    healthcheck:
      <<: *health
      test: [CMD, codes, probe]
    depends_on:
      secrets: {condition: service_completed_successfully}

  controller:
    <<: *ray-node
    command: [codes, serve, --host, 0.0.0.0, --no-dashboard]
    environment:
      <<: [*token, *database]
      CODES_RAY_ADDRESS: head:6379
      CODES_DASHBOARD_PORT: ${CODES_DASHBOARD_PORT:-8080}
      CODES_MAX_DATASET_SIZE: ${CODES_MAX_DATASET_SIZE:-}
      CODES_SEGMENT_TIME: ${CODES_SEGMENT_TIME:-}
    networks: [published, database, ray]
    ports:
      - 127.0.0.1:${CODES_PORT:-8000}:8000
    volumes:
      - artifacts:/var/lib/codes
      - token:/secrets/token:ro
      - database-password:/secrets/database:ro
    healthcheck:
      <<: *health
      test: [CMD, codes, probe, "http://127.0.0.1:8000/readyz"]
    depends_on:
      postgres: {condition: service_healthy}
      head: {condition: service_healthy}

  dashboard:
    <<: *codes
    command: [codes, dashboard, --host, 0.0.0.0]
    environment:
      <<: [*token, *database]
    networks: [published, database]
    ports:
      - 127.0.0.1:${CODES_DASHBOARD_PORT:-8080}:8080
    volumes:
      - token:/secrets/token:ro
      - database-password:/secrets/database:ro
    healthcheck:
      <<: *health
      test: [CMD, codes, probe, "http://127.0.0.1:8080/healthz"]
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *ray-node
    build:
      <<: *build
      target: worker
    # Every container sees all of the host's CPUs, so each is told its share.
    command: [codes, worker, --address, "head:6379", --workers, "${CODES_WORKER_SLOTS:-1}"]
    environment: *token
    deploy:
      replicas: 2
    networks: [ray]
    volumes:
      - token:/secrets/token:ro
    healthcheck:
      <<: *health
      test: [CMD, codes, probe]
    depends_on:
      head: {condition: service_healthy}
      # For the order of stopping: the controller must still be there to take the checkpoints.
      controller: {condition: service_started}

networks:
  published:
  database:
    internal: true
  ray:
    internal: true

volumes:
  artifacts:
  database:
  database-password:
  token:
