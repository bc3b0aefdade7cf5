---
- name: Check the inventory
  lockstep.kubeadm.check_inventory:
  run_once: true

# A host that is down drops out and fails the run at its end. The plan refuses what would need it.
- name: Look at the host
  lockstep.kubeadm.node_facts:
  any_errors_fatal: false

# Only they know whether there is a cluster, and what it runs with.
- name: Look at the control-plane hosts outside this run
  lockstep.kubeadm.node_facts:
  loop: "{{ groups.kube_control_plane | reject('in', ansible_play_hosts_all) | list }}"
  delegate_to: "{{ item }}"
  become: true
  run_once: true

- name: Decide what to make, join and change
  lockstep.kubeadm.plan_cluster:
  register: __lockstep_plan
  run_once: true

- name: Ask the hosts what the plan still needs to know
  ansible.builtin.include_tasks: inquire.yml
  when: __lockstep_plan.surveys + __lockstep_plan.restarting + __lockstep_plan.new != []

- name: Check the hosts
  lockstep.kubeadm.check_hosts:
  run_once: true

# So that no node of a new cluster is changed while another would refuse its kernel settings.
- name: Try the kernel settings of new nodes
  lockstep.kubeadm.kernel:
  when: inventory_hostname in __lockstep_plan.new
  check_mode: true
  diff: false
  changed_when: false
