#!/usr/bin/env bash
# Run a command with a Podman of its own, whose state is in .deploy-engine. Needs root.
# The command gets new mount and PID namespaces, so every container ends when it does.
set -euo pipefail
state=$PWD/.deploy-engine
if [ $$ != 1 ]; then
  # Two such Podmans would not see each other's locks, so a second one waits for the first.
  mkdir -p "$state"
  exec flock --no-fork "$state/lock" unshare --mount --pid --fork --kill-child --mount-proc "$0" "$@"
fi

export CONTAINERS_CONF=$state/containers.conf CONTAINERS_STORAGE_CONF=$state/storage.conf
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker
cat >"$CONTAINERS_CONF" <<END
containers = {cgroups = "disabled", default_ulimits = [], log_driver = "k8s-file"}
engine = {runtime = "crun", cgroup_manager = "cgroupfs", events_logger = "file"}
network = {network_backend = "netavark", network_config_dir = "/run/networks"}
END
cat >"$CONTAINERS_STORAGE_CONF" <<END
storage = {driver = "overlay", graphroot = "$state/storage", runroot = "/run/storage"}
END

# Podman keeps its sockets and locks in these folders. The resolver's file may be a link into /run.
resolver=$(realpath /etc/resolv.conf) && servers=$(cat "$resolver")
mount -t tmpfs none /run
mount -t tmpfs none /dev/shm
[ -e "$resolver" ] || install -D -m 644 /dev/stdin "$resolver" <<<"$servers"

# Containers stay in the caller's cgroup, and crun refuses a mix of cgroup versions.
if mountpoint --quiet /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
findmnt --submounts --list --noheadings --output TARGET /sys/fs/cgroup |
  xargs --max-args 1 mount -o remount,bind,ro

"$@" || exit # This shell stays, since the first process must reap the orphans.
