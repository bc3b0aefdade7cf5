"""One virtual machine with its own kernel, for what only a real reboot shows. QEMU emulates it."""

from pathlib import Path

from . import debian, network, repository
from .home import BUILT, RUNNING, building, remove, run, start_daemon, wait_for, write

NAME = "vm"
ADDRESS = "192.0.2.100"
# The rivals are installed and not enabled: a scenario turns on those that it wants.
_PACKAGES = "linux-image-cloud-amd64,initramfs-tools,linux-sysctl-defaults,tuned,ufw,cron,systemd-zram-generator"


def disk() -> Path:
    source = debian.root(_PACKAGES)
    if not (folder := BUILT / f"disk-{source.parent.name}").exists():
        with building(folder) as partial:
            root = partial / "fs"
            run("cp", "-a", source, root)
            link = f"[Match]\nName=eth0\n[Network]\nAddress={ADDRESS}/24\nGateway={network.GATEWAY}\nIPv6AcceptRA=no\n"
            write(root / "etc/systemd/network/lab.network", link)
            write(root / "etc/hostname", f"{NAME}\n")
            write(root / "etc/hosts", f"127.0.0.1 localhost\n{ADDRESS} {NAME}\n")
            write(root / "etc/fstab", "/dev/vda / ext4 defaults 0 1\n")
            write(root / "etc/systemd/zram-generator.conf", "")
            write(root / "etc/apt/trusted.gpg.d/lab.asc", repository.public_key())
            run("chroot", root, "systemctl", "enable", "systemd-networkd")
            run("chroot", root, "systemctl", "disable", "tuned")
            run("mkfs.ext4", "-q", "-d", root, partial / "disk.raw", "10G")
            remove(root)
    return folder / "disk.raw"


def boot_id() -> str:
    """Empty until systemd has finished starting."""
    probe = "systemctl is-system-running --wait >/dev/null; cat /proc/sys/kernel/random/boot_id"
    return run(*network.ssh(NAME, probe), check=False).strip()


def start() -> None:
    boot = debian.root(_PACKAGES) / "boot"
    own = RUNNING / "disk.qcow2"
    run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", disk(), own)
    network.ip(network.NAME, "tuntap add tap0 mode tap", "link set tap0 master br0 up")
    start_daemon(
        NAME, *network.INSIDE, "qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "3072",
        "-kernel", next(boot.glob("vmlinuz-*")), "-initrd", next(boot.glob("initrd.img-*")),
        # With two emulated processors, a boot now and then panics while the kernel patches its own code.
        "-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0 quiet mitigations=off panic=1",
        "-drive", f"file={own},if=virtio,cache=unsafe",
        "-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no",
        "-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci",
        "-display", "none", "-serial", f"file:{RUNNING / 'console.log'}",
    )  # fmt: skip


def reboot() -> None:
    before = boot_id()
    run(*network.ssh(NAME, "sudo systemctl reboot"), check=False)
    wait_for(lambda: boot_id() not in ("", before), "the machine to boot again", 900)
