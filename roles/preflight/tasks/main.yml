---
- name: Check the inventory
  lockstep.kubeadm.check_inventory:
  run_once: true

- name: Look at the host
  lockstep.kubeadm.node_facts:

# Only they know whether there is a cluster, and what it runs with.
- name: Look at the control-plane hosts outside this run
  lockstep.kubeadm.node_facts:
  loop: "{{ groups.kube_control_plane | reject('in', ansible_play_hosts) | list }}"
  delegate_to: "{{ item }}"
  become: true
  ignore_unreachable: true
  run_once: true

- name: Decide which hosts make and join the cluster
  lockstep.kubeadm.plan_cluster:
  register: __lockstep_plan
  run_once: true

- name: Try the ports between new nodes and the others
  when: __lockstep_plan.new | length > 0
  block:
    - name: Listen on the ports of new nodes
      lockstep.kubeadm.port_check:
        step: listen

    - name: Connect to the other nodes
      lockstep.kubeadm.port_check:
        step: connect

    - name: Connect from the control-plane hosts outside this run
      lockstep.kubeadm.port_check:
        step: connect
      loop: "{{ __lockstep_plan.unselected }}"
      delegate_to: "{{ item }}"
      become: true
      run_once: true

  always:
    - name: Stop listening
      lockstep.kubeadm.port_check:
        step: stop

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
