---
- name: Adopt the node
  lockstep.kubeadm.kubeadm_node:
  when: inventory_hostname in __lockstep_plan.adopted

- name: Change the running cluster
  when: __lockstep_plan.changing
  become: true
  run_once: true
  block:
    - name: Bring the admin kubeconfig to the controller, for the health check
      lockstep.kubeadm.kubeconfig:
      delegate_to: "{{ __lockstep_plan.leader or inventory_hostname }}"

    - name: Show the plan
      lockstep.kubeadm.cluster_change:
        operation: show
      register: __lockstep_change

    - name: Carry it out
      lockstep.kubeadm.cluster_change:
        operation: "{{ item.operation }}"
        step: "{{ item.step }}"
      loop: "{{ __lockstep_change.operations | default([]) }}"
      loop_control:
        label: "{{ item.label }}"
        break_when: [__lockstep_roll.stopped | default(true)]
      delegate_to: "{{ item.host }}"
      register: __lockstep_roll

    - name: After a fault, take back what must be
      lockstep.kubeadm.cluster_change:
        operation: "{{ item.operation }}"
        step: "{{ item.step }}"
      loop: "{{ __lockstep_roll.results | default([]) | map(attribute='undo', default=[]) | flatten }}"
      loop_control:
        label: "{{ item.label }}"
      delegate_to: "{{ item.host }}"

    - name: See that the change is complete
      lockstep.kubeadm.cluster_change:
        operation: report
      when: not ansible_check_mode
