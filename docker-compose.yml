# PostgreSQL with madpca installed and the table `penguins` loaded, reachable from this machine only:
#   docker compose up
#   psql postgresql://postgres:madpca@127.0.0.1:5432/postgres
#
# A Citus coordinator and two workers instead:
#   docker compose --profile citus run --rm citus-setup
#   psql postgresql://postgres:madpca@127.0.0.1:5610/postgres
x-citus-node: &citus-node
  profiles: [citus]
  build:
    context: .
    dockerfile: docker/Dockerfile
    target: tools
    args:
      BASE: citusdata/citus:13.2.0
  shm_size: 1gb
  healthcheck: &healthcheck
    # Over TCP, which opens only after the first start's set-up has finished.
    test: [CMD, pg_isready, --host=127.0.0.1]
    interval: 2s
    retries: 30

x-citus-environment: &citus-environment
  POSTGRES_PASSWORD: ${MADPCA_PASSWORD:-madpca}
  PGUSER: postgres

services:
  db:
    build:
      context: .
      dockerfile: docker/Dockerfile
    environment:
      POSTGRES_PASSWORD: ${MADPCA_PASSWORD:-madpca}
      # So that `docker compose exec db psql` and `docker compose exec db madpca list` need no options.
      PGUSER: postgres
    ports:
      - 127.0.0.1:${MADPCA_PORT:-5432}:5432
    # Parallel queries can outgrow Docker's default 64 MB.
    shm_size: 1gb
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck: *healthcheck

  # The nodes share one network, so that each has the same address inside it and from this machine.
  citus:
    <<: *citus-node
    environment: {<<: *citus-environment, PGPORT: 5610}
    ports:
      - 127.0.0.1:5610-5612:5610-5612
  citus-worker-1:
    <<: *citus-node
    environment: {<<: *citus-environment, PGPORT: 5611}
    network_mode: service:citus
  citus-worker-2:
    <<: *citus-node
    environment: {<<: *citus-environment, PGPORT: 5612}
    network_mode: service:citus
  citus-setup:
    <<: *citus-node
    environment: {<<: *citus-environment, PGHOST: 127.0.0.1, PGPORT: 5610}
    network_mode: service:citus
    depends_on:
      citus: {condition: service_healthy}
      citus-worker-1: {condition: service_healthy}
      citus-worker-2: {condition: service_healthy}
    volumes:
      - ./docker/citus-setup.sh:/citus-setup.sh:ro
    command: [bash, /citus-setup.sh]

volumes:
  data:
