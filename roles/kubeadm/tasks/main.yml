---
- name: Bring a control plane back that is down
  ansible.builtin.include_tasks: run_and_plan.yml
  when: __lockstep_plan.offline and not ansible_check_mode

- name: Write the kubeadm file of a new node
  lockstep.kubeadm.kubeadm_config:
  when: __lockstep_part.new

- name: Make the cluster, change it, and join nodes
  ansible.builtin.import_tasks: run.yml

# Only now, since an upgrade would read it, and the change might have been rolled back.
- name: Write the kubeadm file
  lockstep.kubeadm.kubeadm_config:
  when: not __lockstep_part.new

- name: Report
  ansible.builtin.import_tasks: report.yml
