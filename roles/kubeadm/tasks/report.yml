---
- name: Say what has changed, and what runs
  lockstep.kubeadm.cluster_change:
    step: report
  run_once: true
