"""A host for containers: namespaces with no route out, whose end takes all in them along."""

import ctypes
import itertools
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.deploy.harness.tools import output
from tests.support import needs

_PROBE = """
ip link add name br0 type bridge; ip link add name one type veth peer name two
mount -t tmpfs none "$0"; cd "$0"; mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work none root
"""


class Namespaces:
    """Set up by a script, and held by an init process until its standard input closes."""

    def __init__(self, script, flags, inside=()):
        unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", *flags]
        self._holder = subprocess.Popen(
            [*inside, *unshare, "bash", "-ec", f"{script}\necho ready; cat; exit"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        line = self._holder.stdout.readline()
        assert line == "ready\n", line + self._holder.communicate()[0]
        family = psutil.Process(self._holder.pid).children(recursive=True)
        self.pid = next(process.pid for process in family if process.name() == "bash")

    def entering(self, *flags):
        return ["nsenter", f"--target={self.pid}", *flags]

    def ip(self, *arguments):
        output(*self.entering("--net"), "ip", *arguments)

    def close(self):
        if self._holder.returncode is None:
            self._holder.communicate()


class Machine(Namespaces):
    def __init__(self, folder):
        for name in ("unshare", "nsenter", "setpriv", "chroot", "ip"):
            needs.program(name)
        probe = ["unshare", "--mount", "--net", "--pid", "--fork", "sh", "-ec", _PROBE, folder]
        if os.geteuid() != 0 or subprocess.run(probe, capture_output=True).returncode:
            needs.lacking("root, with namespaces, bridges and overlay mounts")
        # In memory, since an overlay's layers may not lie inside its lowest one, which is /.
        script = f"""
            mount -t tmpfs -o mode=755 none '{folder}'
            ip link set lo up
            echo 0 > /proc/sys/net/ipv4/ip_forward
        """
        super().__init__(script, ["--net", "--mount-proc"])
        self._folder = folder
        self.numbers = itertools.count(1)

    def outside(self, path):
        """Where the tests find a path of the machine's."""
        return Path(f"/proc/{self.pid}/root{path}")

    def new_folder(self):
        path = self._folder / str(next(self.numbers))
        self.outside(path).mkdir()
        self.outside(path).chmod(0o755)
        return path

    @contextmanager
    def visited(self):
        """Move this thread, with the sockets and processes that it makes, to the machine's net."""
        setns = ctypes.CDLL(None).setns
        with (
            Path("/proc/thread-self/ns/net").open() as home,
            Path(f"/proc/{self.pid}/ns/net").open() as there,
        ):
            assert setns(there.fileno(), 0) == 0
            try:
                yield
            finally:
                assert setns(home.fileno(), 0) == 0


class Network:
    """A bridge, and the addresses of the names on it."""

    def __init__(self, machine, names, internal=False):
        number = next(machine.numbers)
        self._machine, self._internal, self._bridge = machine, internal, f"bridge{number}"
        self.gateway = f"10.0.{number}.1"
        self.addresses = {name: f"10.0.{number}.{i}" for i, name in enumerate(names, 2)}
        machine.ip("link", "add", "name", self._bridge, "up", "type", "bridge")
        machine.ip("address", "add", f"{self.gateway}/24", "dev", self._bridge)

    def attach(self, container):
        link = f"veth{next(self._machine.numbers)}"
        peer = ["peer", "name", link, "netns", container.pid]
        self._machine.ip(
            "link", "add", "name", link, "up", "master", self._bridge, "type", "veth", *peer
        )
        container.ip("address", "add", f"{self.addresses[container.name]}/24", "dev", link)
        container.ip("link", "set", link, "up")
        if not self._internal:
            container.ip("route", "add", "default", "via", self.gateway)
