---
- name: Bring the admin kubeconfig to the controller
  lockstep.kubeadm.kubeconfig:
  delegate_to: "{{ __lockstep_plan.leader or inventory_hostname }}"
  become: true
  run_once: true

- name: Apply the network plugin
  lockstep.kubeadm.network_plugin:
  delegate_to: "{{ __lockstep_plan.leader or inventory_hostname }}"
  become: true
  run_once: true

- name: Join new nodes
  ansible.builtin.include_tasks: join.yml
  when: __lockstep_plan.joining | length > 0

- name: Set labels and taints, and wait for Ready
  lockstep.kubeadm.cluster_nodes:
  delegate_to: "{{ __lockstep_plan.leader or inventory_hostname }}"
  become: true
  run_once: true

- name: Read the gates back from every component
  lockstep.kubeadm.running_gates:

- name: Read the kubelets' gates through a control-plane host outside this run
  lockstep.kubeadm.running_gates:
    kubelets: true
  when: __lockstep_plan.leader in __lockstep_plan.unselected
  delegate_to: "{{ __lockstep_plan.leader or inventory_hostname }}"
  become: true
  run_once: true
