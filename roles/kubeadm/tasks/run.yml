---
- name: List the hosts that the plan needs
  lockstep.kubeadm.cluster_change:
    operation: show
  register: __lockstep_run
  run_once: true

# Each item hands the runner a connection to its host, and the last one runs the whole plan.
- name: Carry out the plan
  lockstep.kubeadm.cluster_change:
    operation: "{{ item.operation }}"
  loop: "{{ __lockstep_run.operations }}"
  loop_control:
    label: "{{ item.label }}"
  delegate_to: "{{ item.host }}"
  become: true
  run_once: true
