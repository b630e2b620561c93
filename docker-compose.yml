# `docker compose up -d redis` starts Redis alone. The server needs TURNKEEPER_JWT_SECRET: see docs/cli.md.

x-turnkeeper: &turnkeeper
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:8
    # What the default durability, 'fsync', asks for.
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    ports:
      - '127.0.0.1:6379:6379'
    volumes:
      - redis-data:/data
    healthcheck:
      test: ['CMD-SHELL', 'redis-cli ping | grep -q PONG']
      interval: 2s
      timeout: 2s
      retries: 15
    restart: unless-stopped

  worker:
    <<: *turnkeeper
    command: worker examples/support-desk/agents.ts
    environment:
      REDIS_URL: redis://redis:6379
    # Longer than a tool's timeout, 60 s by default, so that a deploy leaves no call in doubt.
    stop_grace_period: 90s

  server:
    <<: *turnkeeper
    command: serve --host 0.0.0.0
    environment:
      REDIS_URL: redis://redis:6379
      TURNKEEPER_JWT_SECRET:
    ports:
      - '127.0.0.1:7447:7447'
    healthcheck:
      test:
        ['CMD', 'node', '-e', "fetch('http://127.0.0.1:7447/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
      interval: 10s
      timeout: 5s

volumes:
  redis-data:
