---
# Before the joins, which read the ConfigMaps, and before the files that an upgrade would read.
- name: Adopt and change running nodes
  ansible.builtin.include_tasks: change.yml
  when: __lockstep_plan.changing or __lockstep_plan.adopted | length > 0

- name: Write the kubeadm file
  lockstep.kubeadm.kubeadm_config:

- name: Make the cluster
  lockstep.kubeadm.kubeadm_node:
  when: __lockstep_plan.creating and inventory_hostname == __lockstep_plan.leader

# There is no API to ask under lockstep_root, or in check mode before the cluster is made.
- name: Bring the cluster to what the inventory says
  ansible.builtin.import_tasks: cluster.yml
  when:
    - __lockstep_plan.leader != ""
    - not (__lockstep_plan.creating and ansible_check_mode)

- name: Say which hosts would join the new cluster
  lockstep.kubeadm.kubeadm_node:
  when: __lockstep_plan.creating and ansible_check_mode and inventory_hostname in __lockstep_plan.joining
