---
DOCUMENTATION:
  name: kubeadm_config
  short_description: Render a kubeadm file from settings
  description:
    - Checks the settings, and gives the file for C(kubeadm init --config) or C(kubeadm join --config), with the
      same bytes as C(lockstep render). It needs no inventory and no groups.
    - An error fails the task with its cause and fix. A warning is shown as one of Ansible's.
  author: The Lockstep maintainers (!UNKNOWN)
  options:
    _input:
      description: Lockstep's variables without their prefix, such as C(kubernetes_version) and C(feature_gates).
      type: dict
      required: true
    join:
      description: Give the file of a node that joins.
      type: bool
      default: false
    role:
      description: What the node is. V(both) is a control-plane node that also runs workloads. Unless it is given,
        it is V(worker) with O(join), and else V(control-plane).
      type: str
      choices: [control-plane, worker, both]

EXAMPLES: |
  - name: Write the file for kubeadm init
    ansible.builtin.copy:
      content: "{{ settings | lockstep.kubeadm.kubeadm_config }}"
      dest: /root/kubeadm.yaml
      mode: "0600"
    vars:
      settings:
        kubernetes_version: "1.32.3"
        feature_gates:
          InPlacePodVerticalScaling: true

RETURN:
  _value:
    description: The file's text.
    type: str
