---
# Each item hands the runner a connection to its host, and the last one runs the whole plan.
- name: Carry out the plan
  lockstep.kubeadm.cluster_change:
    step: "{{ item.step }}"
  loop: "{{ __lockstep_plan.connections | default([]) }}"
  loop_control:
    label: "{{ item.label }}"
  delegate_to: "{{ item.host }}"
  become: "{{ item.become }}"
  run_once: true
