apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: queen-workers
resources:
  - namespace.yaml
  - deployment.yaml
  - autoscaler.yaml
# The name gets a hash of the content, so that applying an edit rolls the pods.
configMapGenerator:
  - name: queen-supervisor
    files:
      - queen.toml
images:
  - name: queen-supervisor
    newName: registry.example/queen-supervisor
    newTag: "1"
