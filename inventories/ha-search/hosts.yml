---
kube_control_plane:
  hosts:
    cp1: {ansible_host: 192.0.2.11}
    cp2: {ansible_host: 192.0.2.12}
    cp3: {ansible_host: 192.0.2.13}
kube_node:
  hosts:
    worker1: {ansible_host: 192.0.2.21}
  children:
    search:
      hosts:
        search1: {ansible_host: 192.0.2.31}
        search2: {ansible_host: 192.0.2.32}
