# A PostgreSQL server that is run elsewhere. Set its URL and its address here, and put its password
# into the secret codes-database.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: codes
resources: [../cpu] # or ../gpu
# components: [../../components/cilium] # where the network plugin is Cilium
configMapGenerator:
  - name: codes
    behavior: merge
    literals:
      - CODES_DATABASE_URL=postgresql://codes@db.example/codes?sslmode=require
patches:
  - target: {kind: NetworkPolicy, name: database-clients}
    patch: |
      - op: replace
        path: /spec/egress/0/to
        value: [{ipBlock: {cidr: 192.0.2.10/32}}]
  - target: {labelSelector: app.kubernetes.io/component=postgres}
    patch: |
      $patch: delete
      kind: Any
      metadata: {name: any}
