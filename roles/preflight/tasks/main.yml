---
- name: Make the plan
  ansible.builtin.import_tasks: plan.yml

# A host that is down drops out and fails the run at its end. The plan refuses what would need it.
- name: Give each host its part
  lockstep.kubeadm.plan_cluster:
    step: part
  register: __lockstep_part
  any_errors_fatal: false

- name: Show the plan
  ansible.builtin.import_tasks: show.yml
