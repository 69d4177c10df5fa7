# By default, Cilium's `ipBlock` matches no node of the cluster, so the base's rule for the
# autoscaler misses an API server that runs on one. This entity matches it wherever it runs.
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata:
  name: autoscaler
spec:
  endpointSelector:
    matchLabels: {app.kubernetes.io/component: head}
  egress:
    - toEntities: [kube-apiserver]
      # The entity stands for the server's addresses, where etcd and a kubelet may listen too.
      toPorts:
        - ports:
            - {port: "443", protocol: TCP}
            - {port: "6443", protocol: TCP}
