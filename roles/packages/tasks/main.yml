---
- name: Install or check containerd, kubeadm, kubelet and kubectl
  lockstep.kubeadm.packages:
