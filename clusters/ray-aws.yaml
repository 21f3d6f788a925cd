# Without Kubernetes: Ray's own launcher, on AWS, with spot GPU workers.
#
#   ray up clusters/ray-aws.yaml
#   ray exec clusters/ray-aws.yaml 'RAY_ADDRESS=auto coalray run s3://BUCKET/photos --out s3://BUCKET/run'
#
# Fill in the image, the region, an AMI with Docker and NVIDIA's driver, and an instance profile
# that reaches the bucket. The head's profile must also be allowed to start and end workers.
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
  image: coalray:0.1.0  # Prefix your registry.
  container_name: coalray
  worker_run_options: [--gpus=all]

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
  - ray start --head --port=6379 --num-cpus=0 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
