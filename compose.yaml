# The many-machine shape on one host. Put POSTGRES_PASSWORD and DEPUTIZE_ENCRYPTION_KEYS in .env, with any other
# settings and provider keys; docs/operations.md has the steps.
name: deputize

x-deputize: &deputize
  image: deputize
  init: true
  restart: unless-stopped
  # Longer than a tool call may take, so that a stopping process learns the outcome of its writes.
  stop_grace_period: 140s
  env_file:
    - path: .env
      required: false
  environment:
    DEPUTIZE_DATABASE_URL: postgresql://deputize:${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}@postgres/deputize
    DEPUTIZE_REDIS_URL: redis://valkey
    DEPUTIZE_ENCRYPTION_KEYS: ${DEPUTIZE_ENCRYPTION_KEYS:?make one with openssl rand -base64 32}
    DEPUTIZE_PUBLIC_URL: ${DEPUTIZE_PUBLIC_URL:-http://127.0.0.1:8700}
  depends_on:
    postgres:
      condition: service_healthy
    valkey:
      condition: service_healthy

services:
  api:
    <<: *deputize
    build: .
    pull_policy: build
    command: [serve, --host, 0.0.0.0, --no-worker]
    ports:
      - 127.0.0.1:8700:8700

  worker:
    <<: *deputize
    pull_policy: never # The api service builds the image.
    command: [worker, --host, 0.0.0.0, --port, "8700"]
    deploy:
      replicas: 2

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: deputize
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, deputize]
      interval: 2s
      retries: 30

  valkey:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --save, ""]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s
      retries: 30

volumes:
  postgres:
