# Six GPUs at the plant, with an S3-compatible store and no internet.
image:
  repository: coalray  # Prefix your registry.
  pullSecrets: [registry]
storage:
  root: s3://plant/coalray
  endpoint: http://minio.storage:9000
  credentialsSecret: coalray-s3
workers:
  max: 6
  cpu: 8
  memory: 24Gi
  disk: 10Gi
  nodeSelector:
    nvidia.com/gpu.present: "true"
users:
  - {kind: Group, name: vision, apiGroup: rbac.authorization.k8s.io}
