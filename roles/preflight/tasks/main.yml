---
- name: Check the inventory
  lockstep.kubeadm.check_inventory:
  run_once: true

# A host that is down drops out and fails the run at its end. The plan refuses what would need it.
- name: Look at the host
  lockstep.kubeadm.node_facts:
  any_errors_fatal: false

# Only they know whether there is a cluster, and what it runs with.
- name: Look at the control-plane hosts outside this run, or at all after an earlier run's change
  lockstep.kubeadm.node_facts:
    again: true
  loop: "{{ groups.kube_control_plane }}"
  delegate_to: "{{ item }}"
  become: true
  run_once: true

- name: Work out which hosts are members, and which leads
  lockstep.kubeadm.plan_cluster:
  register: __lockstep_plan
  run_once: true

- name: Ask the hosts what the plan still needs to know
  lockstep.kubeadm.cluster_change:
    operation: survey
  when: inventory_hostname in __lockstep_plan.surveys

- name: Ask a control-plane host outside this run
  lockstep.kubeadm.cluster_change:
    operation: survey
  loop: "{{ __lockstep_plan.surveys | select('in', __lockstep_plan.unselected) | list }}"
  delegate_to: "{{ item }}"
  become: true
  run_once: true

- name: Compare what runs with the inventory
  lockstep.kubeadm.plan_cluster:
  register: __lockstep_plan
  run_once: true

- name: Rehearse the new settings with the node's own binaries
  lockstep.kubeadm.cluster_change:
    operation: rehearse
  when: inventory_hostname in __lockstep_plan.restarting

- name: Check what new nodes need
  ansible.builtin.include_tasks: new.yml
  when: __lockstep_plan.new | length > 0

- name: Check the hosts
  lockstep.kubeadm.check_hosts:
  run_once: true

# So that the plan has all that the run would change, and no host changes while another would refuse.
- name: Try what the roles before kubeadm would do
  check_mode: true
  diff: false
  when: inventory_hostname not in __lockstep_plan.spared
  block:
    - name: Try the kernel settings
      lockstep.kubeadm.kernel:
      changed_when: false
      when: "'kernel' in __lockstep_plan.tries"
      tags: [kernel]

    - name: Try the packages
      lockstep.kubeadm.packages:
      changed_when: false
      when: "'packages' in __lockstep_plan.tries"
      tags: [packages]

    - name: Try containerd's settings
      lockstep.kubeadm.containerd:
      changed_when: false
      when: "'containerd' in __lockstep_plan.tries"
      tags: [containerd]

    - name: Try the virtual address
      lockstep.kubeadm.virtual_address:
      changed_when: false
      when: "'virtual_address' in __lockstep_plan.tries"
      tags: [virtual_address]

    - name: Try the kubeadm file
      lockstep.kubeadm.kubeadm_config:
      changed_when: false
      when: "'kubeadm_config' in __lockstep_plan.tries"

- name: Make the plan
  lockstep.kubeadm.cluster_change:
    operation: plan
  run_once: true
