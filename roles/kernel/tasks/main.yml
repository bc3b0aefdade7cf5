---
- name: Check the inventory's kernel settings
  lockstep.kubeadm.check_inventory:
    scope: kernel
  run_once: true

- name: Set modules, sysctls and swap, now and at boot
  lockstep.kubeadm.kernel:
