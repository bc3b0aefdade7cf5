kube_control_plane:
  hosts:
    cp1: {ansible_host: 192.0.2.11, ansible_connection: local}
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    lockstep_kubernetes_version: "1.32.3"
