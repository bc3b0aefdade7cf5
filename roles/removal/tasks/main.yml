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

    - name: Decide what to do, in which order
      lockstep.kubeadm.plan_removal:
        whole: "{{ __lockstep_whole_cluster | default(false) }}"
      register: __lockstep_removal

    - name: Carry it out
      lockstep.kubeadm.node_removal:
        step: "{{ item.step }}"
      loop: "{{ __lockstep_removal.operations }}"
      loop_control:
        label: "{{ item.label }}"
        break_when: [__lockstep_removed.failed | default(false) or __lockstep_removed.unreachable | default(false)]
      delegate_to: "{{ item.host }}"
      register: __lockstep_removed
