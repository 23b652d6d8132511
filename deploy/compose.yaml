# The server and its Postgres. See docs/deploy.md for the variables.
name: yunikorn-history

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    command: ["postgres", "-c", "max_locks_per_transaction=512", "-c", "max_wal_size=2GB"]
    shm_size: 256mb
    environment:
      POSTGRES_USER: history
      POSTGRES_DB: history
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for Postgres}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: the server that initialises the volume listens on its socket only.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "history"]
      interval: 2s
      retries: 30

  history:
    image: yunikorn-history
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      YKH_DATABASE_URL: postgresql://history@postgres/history
      # Apart from the URL, so that it may hold any character.
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for Postgres}
      YKH_SCHEDULER: ${YKH_SCHEDULER:-}
      YKH_READ_TOKEN: ${YKH_READ_TOKEN:?choose a token for readers}
      YKH_WRITE_TOKEN: ${YKH_WRITE_TOKEN:?choose a token for writers}
    ports:
      - 127.0.0.1:8989:8989
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]

volumes:
  postgres:
