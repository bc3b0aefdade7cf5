---
- name: Serve the virtual address, if the inventory asks for one
  lockstep.kubeadm.virtual_address:
