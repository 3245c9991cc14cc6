# A demonstration: pgbench writes to one database, and two nodes copy that to another.
# docs/containers.md has the commands.
name: tailrace-demo

x-image: &image
  image: tailrace
  pull_policy: never

x-database: &database
  image: postgres:17
  command: [postgres, -c, wal_level=logical]
  environment:
    POSTGRES_DB: shop
    POSTGRES_PASSWORD_FILE: /secrets/password
  depends_on: &secrets-made
    secrets:
      condition: service_completed_successfully

x-node: &node
  <<: *image
  init: true
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  depends_on: *secrets-made
  healthcheck:
    test: [CMD, tailrace, status]
    interval: 10s

services:
  # It also builds the image. Each secret is made once, so the repository holds none.
  secrets:
    <<: *image
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    user: "0:0"
    entrypoint: [sh, -ec]
    command:
      - |
        for name in key password token; do
            [ -e /secrets/$$name ] || tailrace keygen /secrets/$$name >/dev/null
        done
        chmod 644 /secrets/*
    volumes:
      - secrets:/secrets

  # A node's volume belongs to its database, so the two last equally long.
  east-db:
    <<: *database
    volumes:
      - secrets:/secrets:ro
      - east-db:/var/lib/postgresql/data

  west-db:
    <<: *database
    volumes:
      - secrets:/secrets:ro
      - west-db:/var/lib/postgresql/data

  east:
    <<: *node
    command: [run, east, --yes]
    volumes:
      - ./demo.conf:/etc/tailrace/tailrace.conf:ro
      - secrets:/secrets:ro
      - east:/var/lib/tailrace

  west:
    <<: *node
    command: [run, west, --yes]
    ports:
      - 127.0.0.1:9400:9400
    volumes:
      - ./demo.conf:/etc/tailrace/tailrace.conf:ro
      - secrets:/secrets:ro
      - west:/var/lib/tailrace

  pgbench:
    image: postgres:17
    init: true
    environment:
      PGHOST: east-db
      PGDATABASE: shop
      PGUSER: postgres
    entrypoint: [sh, -ec]
    command:
      - |
        export PGPASSWORD="$$(cat /secrets/password)"
        until pg_isready --quiet; do sleep 1; done
        pgbench --initialize --quiet
        exec pgbench --no-vacuum --rate 200 --time 3600
    volumes:
      - secrets:/secrets:ro
    depends_on: *secrets-made

volumes:
  secrets:
  east:
  east-db:
  west:
  west-db:
