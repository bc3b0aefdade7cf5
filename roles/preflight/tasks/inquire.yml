---
- name: Ask each node's kubeadm what it makes of the inventory
  lockstep.kubeadm.cluster_change:
    operation: survey
  when: inventory_hostname in __lockstep_plan.surveys

- name: Ask the kubeadm of a control-plane host outside this run
  lockstep.kubeadm.cluster_change:
    operation: survey
  loop: "{{ __lockstep_plan.surveys | select('in', __lockstep_plan.unselected) | list }}"
  delegate_to: "{{ item }}"
  become: true
  run_once: true

- name: Work out what differs
  lockstep.kubeadm.plan_cluster:
  register: __lockstep_plan
  run_once: true

- name: Rehearse the new settings with the node's own binaries
  lockstep.kubeadm.cluster_change:
    operation: rehearse
  when: inventory_hostname in __lockstep_plan.restarting

- name: Before a new cluster, look at the workers outside this run
  lockstep.kubeadm.node_facts:
  loop: "{{ __lockstep_plan.witnesses }}"
  delegate_to: "{{ item }}"
  become: true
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
