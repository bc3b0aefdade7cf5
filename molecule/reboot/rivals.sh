#!/bin/sh
# One rival for each key of the scenario's inventory, each of which wins at boot.
set -eu
echo 'vm.max_map_count = 65530' >/etc/sysctl.d/zzz-hardening.conf
echo 'fs.inotify.max_user_instances = 4096' >/etc/sysctl.d/10-generous.conf
echo 'w /proc/sys/kernel/msgmax - - - - 16384' >/etc/tmpfiles.d/queue.conf

printf '#!/bin/sh -e\nsysctl -w net.core.rmem_max=4194304\n' >/etc/rc.local
chmod +x /etc/rc.local

mkdir -p /etc/systemd/network/lab.network.d
printf '[Network]\nIPv4ProxyARP=no\n' >/etc/systemd/network/lab.network.d/arp.conf

cat >/etc/systemd/system/tune.service <<'UNIT'
[Unit]
After=network.target
[Service]
ExecStart=/bin/sh -c 'echo 4096 > /proc/sys/fs/aio-max-nr'
[Install]
WantedBy=multi-user.target
UNIT

sed -i 's/^reapply_sysctl.*/reapply_sysctl = 0/' /etc/tuned/tuned-main.conf
echo virtual-guest >/etc/tuned/active_profile
echo manual >/etc/tuned/profile_mode
systemctl enable --quiet tune tuned

sed -i 's/^DEFAULT_INPUT_POLICY=.*/DEFAULT_INPUT_POLICY="ACCEPT"/' /etc/default/ufw
sed -i 's/^ENABLED=.*/ENABLED=yes/' /etc/ufw/ufw.conf

for file in /swap-in-fstab /swapunit; do
  dd if=/dev/zero of=$file bs=1M count=16 status=none
  chmod 600 $file
  mkswap --quiet $file
done
echo '/swap-in-fstab none swap sw 0 0' >>/etc/fstab
printf '[Swap]\nWhat=/swapunit\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/swapunit.swap
systemctl enable --quiet swapunit.swap
printf '[zram0]\nzram-size = 32\n' >/etc/systemd/zram-generator.conf
