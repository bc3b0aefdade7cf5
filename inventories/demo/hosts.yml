---
# These hosts are folders on this machine: see lockstep_root in group_vars/all.yml.
kube_control_plane:
  hosts:
    cp1:
      lockstep_node_address: 192.0.2.11
kube_node:
  hosts:
    worker1:
      lockstep_node_address: 192.0.2.12
  children:
    search:
      hosts:
        search1:
          lockstep_node_address: 192.0.2.13
