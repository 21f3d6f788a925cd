# Without Kubernetes: Ray's own launcher, on AWS, with spot GPU workers.
#
#   ray up clusters/ray-aws.yaml
#   ray exec clusters/ray-aws.yaml 'RAY_ADDRESS=auto coalray run s3://BUCKET/photos --out s3://BUCKET/run'
#
# Fill in the image, the region, an AMI with Docker and NVIDIA's driver, and an instance profile
# that reaches the bucket and may pull from the registry. The head's profile must also be allowed to
# start and end workers. The login below is for ECR, and needs the AWS CLI in the AMI.
cluster_name: coalray
max_workers: 6
idle_timeout_minutes: 2

provider:
  type: aws
  region: eu-central-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: 111122223333.dkr.ecr.eu-central-1.amazonaws.com/coalray:0.1.0
  container_name: coalray
  # The image's user is not root, and so cannot raise this limit for itself.
  run_options: ["--ulimit=nofile=65536:65536"]
  worker_run_options: [--gpus=all]

# These run on each node, outside Docker, before the image is pulled.
initialization_commands:
  - >-
    aws ecr get-login-password --region eu-central-1
    | docker login --username AWS --password-stdin 111122223333.dkr.ecr.eu-central-1.amazonaws.com

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &ami ami-REPLACE
      IamInstanceProfile: {Name: coalray-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 120}}
  gpu:
    min_workers: 0
    max_workers: 6
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *ami
      IamInstanceProfile: {Name: coalray-worker}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

# From `ray get-auth-token --generate`. The launcher copies it to every node.
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

setup_commands: []
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --num-cpus=0 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
