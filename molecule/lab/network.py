"""The lab's network: a bridge in a namespace of its own, from which no route leads out."""

from pathlib import Path

from .home import KEY, SSH_CONFIG, USER, run

NAME = "lockstep-lab"
GATEWAY = "192.0.2.1"
INSIDE = ("nsenter", f"--net=/run/netns/{NAME}")


def ip(namespace: str, *steps: str) -> None:
    for step in steps:
        run("ip", "-n", namespace, *step.split())


def create() -> None:
    run("ip", "netns", "add", NAME)
    ip(
        NAME,
        "link set lo up",
        "link add br0 type bridge",
        "link set br0 up",
        f"addr add {GATEWAY}/24 dev br0",
    )


def attach(name: str, address: str) -> str:
    """A namespace on the bridge. Returns its path."""
    number = int(address.rpartition(".")[2])
    space = f"{NAME}-{name}"
    port = f"v{number}"
    run("ip", "netns", "add", space)
    ip(
        NAME,
        f"link add {port} type veth peer name eth0 netns {space}",
        f"link set {port} master br0 up",
    )
    ip(
        space,
        "link set lo up",
        f"link set eth0 address 02:00:00:00:00:{number:02x}",
        f"addr add {address}/24 dev eth0",
        "link set eth0 up",
        f"route add default via {GATEWAY}",
    )
    return f"/run/netns/{space}"


def announce(name: str, address: str, busybox: Path) -> None:
    """Make `ssh -F SSH_CONFIG lab-NAME` lead to a node."""
    with SSH_CONFIG.open("a") as config:
        config.write(
            f"Host lab-{name}\n"
            f"  ProxyCommand {' '.join(INSIDE)} {busybox} nc {address} 22\n"
            f"  User {USER}\n  IdentityFile {KEY}\n  BatchMode yes\n  ConnectTimeout 30\n"
            "  StrictHostKeyChecking no\n  UserKnownHostsFile /dev/null\n  LogLevel ERROR\n"
        )


def ssh(name: str, *command: str) -> list[str]:
    return ["ssh", "-F", str(SSH_CONFIG), f"lab-{name}", *command]


def detach(name: str) -> None:
    """A virtual address that the node held stops answering only with its interface."""
    run("ip", "-n", f"{NAME}-{name}", "link", "delete", "eth0", check=False)


def forget(name: str) -> None:
    run("ip", "netns", "delete", f"{NAME}-{name}")


def destroy() -> None:
    for space in Path("/run/netns").glob(f"{NAME}*"):
        run("ip", "netns", "delete", space.name)
