"""What a container engine would give a process: its image, volumes, user and networks."""

import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.deploy.harness.machine import Namespaces
from tests.deploy.harness.tools import output
from tests.support import postgres
from tests.support.processes import wait_for

_FUNCTIONS = """
# Links such as /var/run must be followed inside the image.
place() { echo "$root$(chroot "$root" realpath --canonicalize-missing "$1")"; }
memory() { at=$(place "$1"); mkdir -p "$at"; mount -t tmpfs -o "mode=$2" none "$at"; }
bind() { at=$(place "$2"); mkdir -p "$at"; mount --bind -o "$3" "$1" "$at"; }
volume() {
  at=$(place "$2")
  if [ -d "$at" ] && [ -z "$(ls -A "$1")" ]; then chown --reference="$at" "$1"; fi
  bind "$@"
}
"""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    read_only: bool = False
    takes_owner: bool = False  # from the image's folder while it is empty, as Docker's volumes do


def _lend_programs():
    """The base images' Python and PostgreSQL are the tests' own, perhaps in a private folder."""
    folders = [Path(sys.base_prefix), *(p.parent for p in [postgres.programs()] if p)]
    folders = [folder.resolve() for folder in folders if not folder.is_relative_to("/usr")]
    private = {p for folder in folders for p in folder.parents if not p.stat().st_mode & 1}
    return [["memory", p, "755"] for p in sorted(private)] + [["bind", f, f, "ro"] for f in folders]


class Container(Namespaces):
    """With `networks=None` it has the real network, which only a build needs."""

    def __init__(self, machine, image, name, networks=(), mounts=(), read_only=False, user=None):
        self.name, self.image, self.user = name, image, user or image.user
        self.layer, work, self._root = (machine.new_folder() for _ in range(3))
        self._network = [] if networks is None else ["--net"]
        self._processes = []
        lower = ":".join(map(str, [*reversed(image.layers), "/"]))
        options = f"lowerdir={lower},upperdir={self.layer},workdir={work}"
        steps = [
            ["hostname", name],
            ["mount", "-t", "overlay", "-o", options, "none", self._root],
            ["mount", "-t", "proc", "none", self._root / "proc"],
            ["mount", "--rbind", "/sys", self._root / "sys"],
            ["mount", "--rbind", "/dev", self._root / "dev"],
            ["memory", "/dev/shm", "1777"],
            ["memory", "/tmp", "755" if read_only else "1777"],
            *_lend_programs(),
        ]
        for mount in mounts:
            function = "volume" if mount.takes_owner else "bind"
            steps.append([function, mount.source, mount.target, "ro" if mount.read_only else "rw"])
        if read_only:
            steps.append(["mount", "-o", "remount,bind,ro", self._root])
        self._write_names(machine.outside(self.layer / "etc"), networks)
        lines = [f"root={shlex.quote(str(self._root))}", _FUNCTIONS]
        lines += [shlex.join(map(str, step)) for step in steps]
        inside = machine.entering("--mount", "--pid")
        super().__init__("\n".join(lines), ["--uts", *self._network], inside)
        if networks is not None:
            self.ip("link", "set", "lo", "up")
        for network in networks or ():
            network.attach(self)

    def _write_names(self, etc, networks):
        etc.mkdir()
        if networks is None:
            for name in ("hosts", "resolv.conf"):
                (etc / name).write_bytes(Path("/etc", name).read_bytes())
        else:
            known = [f"{ip} {name}" for net in networks for name, ip in net.addresses.items()]
            (etc / "hosts").write_text("\n".join(["127.0.0.1 localhost", *known, ""]))
            (etc / "resolv.conf").write_text("nameserver 127.0.0.1\n")

    def _command(self, command, environment):
        uid, gid = self.user.split(":")
        confined = [] if uid == "0" else ["--no-new-privs", "--bounding-set=-all"]
        home = {"HOME": "/root" if uid == "0" else self.image.workdir}
        variables = home | self.image.environment | (environment or {})
        return [
            *self.entering("--mount", "--pid", "--uts", *self._network),
            *("chroot", str(self._root)),
            *("setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", *confined),
            *("env", "-i", f"--chdir={self.image.workdir}"),
            *(f"{name}={value}" for name, value in variables.items()),
            *command,
        ]

    def run(self, *command, environment=None, **options):
        return output(*self._command(command, environment), **options)

    def succeeds(self, *command, environment=None):
        command = self._command(command, environment)
        return subprocess.run(command, capture_output=True).returncode == 0

    def start(self, command, environment, log):
        self._processes.append(Process(self, self._command(command, environment), environment, log))
        return self._processes[-1]

    def close(self):
        super().close()
        for process in self._processes:
            process.wait()


class Process:
    """A container's long-running command."""

    def __init__(self, container, command, environment, log):
        self.container, self.environment, self.log = container, environment, log
        with log.open("a") as file:
            self._nsenter = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )

    def run(self, *command, **options):
        return self.container.run(*command, environment=self.environment, **options)

    def succeeds(self, *command):
        return self.container.succeeds(*command, environment=self.environment)

    def wait_until(self, condition, what):
        def holds():
            assert self._nsenter.poll() is None, self.log.read_text()
            return condition()

        return wait_for(holds, f"{what}; see {self.log}")

    def wait(self):
        return self._nsenter.wait(120)

    def ask_to_stop(self):
        for process in psutil.Process(self._nsenter.pid).children():
            process.send_signal(self.container.image.stop_signal)
