---
- name: Before a new cluster, look at the workers outside this run
  lockstep.kubeadm.node_facts:
  loop: "{{ __lockstep_plan.witnesses }}"
  delegate_to: "{{ item }}"
  become: true
  run_once: true

- name: Try the ports between new nodes and the others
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
