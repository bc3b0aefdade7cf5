---
- name: Configure containerd
  lockstep.kubeadm.containerd:
