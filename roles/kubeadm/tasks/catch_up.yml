---
# A node may have missed both a renewal and an upgrade, and each has a plan of its own.
- name: Make up for what a node has missed in maintenance
  ansible.builtin.include_tasks: run_and_plan.yml
  when: __lockstep_plan.preliminary

- name: Make up for the rest of it
  ansible.builtin.include_tasks: run_and_plan.yml
  when: __lockstep_plan.preliminary
