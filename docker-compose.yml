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

volumes:
  redis-data:
