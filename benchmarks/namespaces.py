"""Two hosts that are network namespaces, with links that lead nowhere else."""

import contextlib
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import harness
from harness import BenchmarkError

INTERFACE = "eth0"
TOOL_TIMEOUT = 20.0
FLOW_CLASSES = 512


@dataclass(frozen=True)
class Host:
    """The namespaces of the process `pid`."""

    pid: int
    address: str
    interface: str = INTERFACE

    def command(self, *words: object) -> list[object]:
        return ["nsenter", "--target", self.pid, "--net", "--uts", *words]

    def shell(self, script: str) -> None:
        harness.run(self.command("sh", "-ec", script), TOOL_TIMEOUT)

    def limit_link(self, rate: str) -> None:
        limit = f"tbf rate {rate} burst 128kb latency 20ms"
        self.shell(f"tc qdisc add dev {self.interface} root {limit}")

    def limit_flows(self, rate: str) -> None:
        """Caps each TCP connection, as cloud networks do."""
        with contextlib.suppress(BenchmarkError):
            return self.shell(f"tc qdisc add dev {INTERFACE} root fq maxrate {rate}")
        # Without fq, a hash of its ports gives nearly every connection a class of its own.
        classes = [f"1:{number:x}" for number in range(1, FLOW_CLASSES + 1)]
        limit = f"htb rate {rate} burst 128kb cburst 128kb quantum 65536"
        batch = [f"qdisc add dev {INTERFACE} root handle 1: htb"]
        batch += [f"class add dev {INTERFACE} parent 1: classid {name} {limit}" for name in classes]
        by_hash = ", ".join(f"{index} : {name}" for index, name in enumerate(classes))
        rules = f"""table ip flows {{ chain classify {{
            type filter hook postrouting priority 0
            meta priority set jhash tcp sport . tcp dport mod {FLOW_CLASSES} map {{ {by_hash} }}
        }}; }}"""
        return self.shell(
            f"printf '%s\\n' {shlex.join(batch)} | tc -batch -; nft {shlex.quote(rules)}"
        )


@contextlib.contextmanager
def new_host(number: int) -> Iterator[Host]:
    """The namespaces have no name, and their holder ends with this process however that ends."""
    script = f"hostname host{number}; ip link set lo up; echo ready; read -r nothing"
    with subprocess.Popen(
        ["unshare", "--net", "--uts", "sh", "-ec", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as holder:
        if not holder.stdout or holder.stdout.readline() != "ready\n":
            raise BenchmarkError("cannot make a network namespace: that needs root and iproute2")
        yield Host(holder.pid, f"10.100.0.{number + 1}")


def join(first: Host, second: Host) -> None:
    first.shell(
        f"ip link add {first.interface} type veth peer {second.interface} netns {second.pid}"
    )
    for host in first, second:
        host.shell(
            f"""ip link set {host.interface} addrgenmode none
            ip address add {host.address}/24 dev {host.interface}
            ip link set {host.interface} up"""
        )


@contextlib.contextmanager
def two_hosts() -> Iterator[Sequence[Host]]:
    with new_host(0) as first, new_host(1) as second:
        join(first, second)
        yield first, second


def add_link(hosts: Sequence[Host]) -> Sequence[Host]:
    """Gives them a second link, and returns them as they are known on that."""
    ends = [Host(host.pid, f"10.101.0.{number}", "eth1") for number, host in enumerate(hosts, 1)]
    join(*ends)
    return ends
