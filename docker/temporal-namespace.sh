#!/bin/sh
# Ends once the namespace can be used. A new one takes some seconds to reach all of the server.
set -eu

for _ in $(seq 60); do
  temporal workflow count >/dev/null 2>&1 && exit 0
  temporal operator namespace describe -n default >/dev/null 2>&1 ||
    temporal operator namespace create -n default --retention 720h || true
  sleep 2
done
temporal workflow count
