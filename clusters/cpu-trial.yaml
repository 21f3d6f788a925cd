# A trial on any cluster with about 10 cores and 32 GiB, and a MinIO in the same namespace.
# Build the image with --target cpu.
image:
  repository: coalray
  tag: 0.1.0-cpu
storage:
  root: s3://coalray
  endpoint: http://minio:9000
  credentialsSecret: coalray-s3
job:
  minutes: 20
cluster:
  enabled: false
head:
  cpu: 2
  memory: 8Gi
workers:
  max: 3
  gpus: 0
  cpu: 2
  memory: 5Gi
serve:
  replicas: 1
