---
DOCUMENTATION:
  name: feature_gates
  short_description: Check feature gates, and give them as one flag's value
  description:
    - Fails on a gate that the version does not have, that is locked to the other value, or that needs another gate.
      A gate that needs an API turned on gets a warning, since that is a flag of your own.
  author: The Lockstep maintainers (!UNKNOWN)
  positional: version
  options:
    _input:
      description: A mapping of gates to booleans, a list of C(A=true), or C(A=true,B=false).
      type: raw
      required: true
    version:
      description: The version of Kubernetes as text, such as V(1.32) or V(1.32.3).
      type: str
      required: true

EXAMPLES: |
  - name: Give the kubelet its gates
    ansible.builtin.copy:
      content: |
        KUBELET_EXTRA_ARGS=--feature-gates={{ gates | lockstep.kubeadm.feature_gates('1.32') }}
      dest: /etc/default/kubelet
      mode: "0644"
    vars:
      gates:
        ImageVolume: true

RETURN:
  _value:
    description: C(A=true,B=false), sorted by name.
    type: str
