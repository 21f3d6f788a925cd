# Spot GPUs on EKS, from a managed node group that scales to zero, and the bucket by a role.
# It starts training at once on the photos in s3://plant-vision/coalray/data.
image:
  repository: coalray  # Prefix your registry.
storage:
  root: s3://plant-vision/coalray
  region: eu-central-1
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/coalray
job:
  settings:
    cluster:
      checkpoint_seconds: 30
training:
  enabled: true
workers:  # One for each g5.2xlarge.
  cpu: 7
  memory: 26Gi
  nodeSelector:
    eks.amazonaws.com/capacityType: SPOT
