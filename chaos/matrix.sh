#!/usr/bin/env bash
# A chaos run on each topology with each server. Options are passed on. Needs micromamba or the servers on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

for server in redis-7.0 redis-8 valkey; do
  for topology in single sentinel cluster; do
    TURNKEEPER_REDIS=$server node chaos/main.js --topology "$topology" --seconds 0 "$@"
  done
done
