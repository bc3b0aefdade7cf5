---
# From one host of the play, so that it makes no difference which of them are dead.
- name: Take hosts out of the cluster
  become: true
  run_once: true
  block:
    - name: Check the inventory
      lockstep.kubeadm.plan_removal:
        whole: "{{ __lockstep_whole_cluster | default(false) }}"
        step: hosts
      register: __lockstep_concerned

    - name: Look at the hosts
      lockstep.kubeadm.node_facts:
      loop: "{{ __lockstep_concerned.hosts }}"
      delegate_to: "{{ item }}"

    - name: Work out which nodes are drained
      lockstep.kubeadm.plan_removal:
        whole: "{{ __lockstep_whole_cluster | default(false) }}"
        step: questions
      register: __lockstep_asked

    - name: Ask what the drains would evict
      lockstep.kubeadm.cluster_change:
        operation: survey
      loop: "{{ __lockstep_asked.hosts }}"
      delegate_to: "{{ item }}"

    - name: Decide what to do, in which order
      lockstep.kubeadm.plan_removal:
        whole: "{{ __lockstep_whole_cluster | default(false) }}"
      register: __lockstep_removal

    # Each item hands the runner a connection to its host, and the last one runs the whole plan.
    - name: Carry it out
      lockstep.kubeadm.node_removal:
        operation: "{{ item.operation }}"
      loop: "{{ __lockstep_removal.operations }}"
      loop_control:
        label: "{{ item.label }}"
      delegate_to: "{{ item.host }}"
