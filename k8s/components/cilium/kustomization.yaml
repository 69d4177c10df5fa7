# For clusters whose network plugin is Cilium. Others lack its resource, and refuse this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [network.yaml]
