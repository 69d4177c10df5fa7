# Up to 16 workers of 4 CPUs, each of which runs 4 trials.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: codes
resources: [../../base]
# components: [../../components/cilium] # where the network plugin is Cilium
images:
  - {name: codes-hpo, newName: registry.example/codes-hpo}
  - {name: codes-hpo-worker, newName: registry.example/codes-hpo-worker}
patches:
  - target: {kind: RayCluster}
    patch: |
      - {op: replace, path: /spec/workerGroupSpecs/0/maxReplicas, value: 16}
      - op: replace
        path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources
        value:
          requests: {cpu: "4", memory: 8Gi}
          limits: {cpu: "4", memory: 16Gi}
