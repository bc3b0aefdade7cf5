---
- name: Check the inventory
  lockstep.kubeadm.plan_cluster:
    step: hosts
  register: __lockstep_hosts
  run_once: true

# Each item hands over a connection to its host, and the last one observes and plans.
- name: Look at the hosts, and plan
  lockstep.kubeadm.plan_cluster:
    step: "{{ item.step }}"
  loop: "{{ __lockstep_hosts.connections }}"
  loop_control:
    label: "{{ item.label }}"
  delegate_to: "{{ item.host }}"
  become: "{{ item.become }}"
  register: __lockstep_looked
  run_once: true

- name: Before a new cluster, also look at the workers that --limit leaves out
  lockstep.kubeadm.plan_cluster:
    step: "{{ item.step }}"
  loop: "{{ __lockstep_looked.results[-1].connections | default([]) }}"
  loop_control:
    label: "{{ item.label }}"
  delegate_to: "{{ item.host }}"
  become: "{{ item.become }}"
  run_once: true
