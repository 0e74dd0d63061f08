# PostgreSQL with madpca installed and the table `penguins` loaded, reachable from this machine only:
#   docker compose up
#   psql postgresql://postgres:madpca@127.0.0.1:5432/postgres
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
    healthcheck:
      # Over TCP, which opens only after the first start's set-up has finished.
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      retries: 30

volumes:
  data:
