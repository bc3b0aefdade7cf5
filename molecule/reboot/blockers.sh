#!/bin/sh
# Two set-ups that change a key and then wait for the kubelet, and a rival that no file gives away.
set -eu
cd /etc/systemd/system

# It stands in for the kubelet, and notes the values that it starts with.
cat >kubelet.service <<'UNIT'
[Service]
ExecStartPre=/bin/sh -c 'cat /proc/sys/net/core/rmem_max /proc/sys/fs/inotify/max_user_watches >>/run/kubelet-saw'
ExecStart=/bin/sleep infinity
[Install]
WantedBy=multi-user.target
UNIT

cat >node-setup.service <<'UNIT'
[Unit]
After=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'sysctl -w fs.inotify.max_user_watches=8192; systemctl restart kubelet'
[Install]
WantedBy=multi-user.target
UNIT

printf '#!/bin/sh\nuntil systemctl -q is-active kubelet; do sleep 2; done\n' >/usr/local/bin/wait-for-node
chmod +x /usr/local/bin/wait-for-node
echo /usr/local/bin/wait-for-node >>/etc/rc.local

# A compiled program under another name, which takes its orders from a file of its own.
cp /usr/sbin/sysctl /opt/agent
echo 'vm.max_map_count = 70000' >/opt/agent.conf
cat >agent.service <<'UNIT'
[Unit]
After=multi-user.target lockstep-kernel-late.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/opt/agent -p /opt/agent.conf
UNIT
printf '[Timer]\nOnBootSec=60\nAccuracySec=1\n[Install]\nWantedBy=timers.target\n' >agent.timer
systemctl enable --quiet kubelet node-setup agent.timer
