apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all-but-dns
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
# Ray's nodes, of which the controller is one, talk to each other on ports of their own choice.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray
spec:
  podSelector: &nodes
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [controller, head, worker]}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [podSelector: *nodes]
  egress:
    - to: [podSelector: *nodes]
---
# The autoscaler calls the Kubernetes API, whose address differs between clusters. Narrow this to
# what `kubectl get endpointslice kubernetes --namespace default` shows. Cilium also needs
# ../components/cilium.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: autoscaler
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: head}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [169.254.0.0/16, 100.100.100.200/32, 168.63.129.16/32] # cloud metadata
      ports:
        - {port: 443}
        - {port: 6443}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: database-clients
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [controller, dashboard]}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: postgres}
      ports:
        - {port: 5432}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
  labels: {app.kubernetes.io/component: postgres}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: postgres}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [controller, dashboard]}
      ports:
        - {port: 5432}
---
# For an ingress controller, Prometheus or notebooks. `kubectl port-forward` needs no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: users
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [controller, dashboard]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {codes-client: "true"}
      ports:
        - {port: 8000}
        - {port: 8080}
