---
- name: Say what has changed, and what runs
  lockstep.kubeadm.cluster_change:
    operation: report
  run_once: true
