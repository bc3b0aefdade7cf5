---
# No task is for each host, so it makes no difference which of them are dead.
- name: Make the plan
  ansible.builtin.import_role: {name: lockstep.kubeadm.preflight, tasks_from: plan.yml}
  tags: [preflight]

- name: Show the plan
  ansible.builtin.import_role: {name: lockstep.kubeadm.preflight, tasks_from: show.yml}
  tags: [preflight]

- name: Carry out the plan
  ansible.builtin.import_role: {name: lockstep.kubeadm.kubeadm, tasks_from: run.yml}

- name: Report
  ansible.builtin.import_role: {name: lockstep.kubeadm.kubeadm, tasks_from: report.yml}
