#!/usr/bin/env bash
# Run a command with Podman's service as its Docker engine, after removing what an earlier run left.
# It is meant for isolate.sh and a new network namespace, which has no route to any other host.
set -euo pipefail
[ "$PPID" = 1 ] || { echo "$0 must be started by isolate.sh." >&2; exit 2; }
ip link set lo up
{ podman rm --all --force --depend --time 0; podman volume rm --all; } >/dev/null

export DOCKER_HOST=unix:///run/podman.sock
podman system service --time 0 "$DOCKER_HOST" 2>.deploy-engine/service.log &
until podman --url "$DOCKER_HOST" version >/dev/null 2>&1; do
  kill -0 $! || { cat .deploy-engine/service.log >&2; exit 1; }
  sleep 0.2
done

# Podman leaves the timing of health checks to systemd, which does not run here.
while sleep 1; do
  podman ps --quiet --filter health=starting | xargs -r -n 1 -P 0 podman healthcheck run || true
done >/dev/null 2>&1 &

"$@"
