---
- name: Show the plan
  lockstep.kubeadm.plan_cluster:
    step: show
  register: __lockstep_plan
  run_once: true
