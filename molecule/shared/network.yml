---
# The lab's network plugin: a bridge on each node, and a route to every other node's pods.
apiVersion: v1
kind: Namespace
metadata: {name: lab-network}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: network, namespace: lab-network}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lab-network}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lab-network}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lab-network}
subjects:
  - {kind: ServiceAccount, name: network, namespace: lab-network}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: network, namespace: lab-network}
spec:
  selector:
    matchLabels: {app: network}
  template:
    metadata:
      labels: {app: network}
    spec:
      hostNetwork: true
      serviceAccountName: network
      tolerations: [{operator: Exists}]
      volumes:
        - {name: cni, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
      containers:
        - name: network
          image: lab.test/network:1
          securityContext: {capabilities: {add: [NET_ADMIN]}}
          volumeMounts: [{name: cni, mountPath: /cni}]
          env:
            - {name: SELF, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          command: [busybox, sh, -c]
          args:
            - |
              trap exit TERM
              while true; do
                kubectl get nodes --watch \
                  -o 'jsonpath={.status.addresses[0].address} {.spec.podCIDR}{"\n"}' |
                while read -r address pods; do
                  [ -n "$pods" ] || continue
                  if [ "$address" != "$SELF" ]; then
                    busybox ip route replace "$pods" via "$address"
                  elif [ ! -e /cni/10-lab.conflist ]; then
                    echo '{"cniVersion": "1.0.0", "name": "lab", "plugins": [
                      {"type": "bridge", "isDefaultGateway": true,
                       "ipam": {"type": "host-local", "subnet": "'"$pods"'"}}]}' > /cni/new
                    busybox mv /cni/new /cni/10-lab.conflist
                  fi
                done
                busybox sleep 1
              done & wait
