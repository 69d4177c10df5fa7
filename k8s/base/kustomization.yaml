# The secrets are not here: see ../create-secrets.sh.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: codes
resources:
  - namespace.yaml
  - postgres.yaml
  - controller.yaml
  - dashboard.yaml
  - ray.yaml
  - network.yaml
configMapGenerator:
  - name: codes
    literals:
      - CODES_DATABASE_URL=postgresql://codes@postgres/codes
      - CODES_DATABASE_PASSWORD_FILE=/secrets/database/password
      # The controller needs three times this in memory, and Ray's object store on each node
      # (30% of its memory limit) must hold it.
      - CODES_MAX_DATASET_SIZE=2GiB
