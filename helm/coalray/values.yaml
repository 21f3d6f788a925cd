# Required: `image.repository` and `storage.root`. Examples are in clusters/.

image:
  # Where you pushed the image that clusters/Dockerfile builds.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of existing Secrets for a private registry.
  pullSecrets: []
  # The version of Ray in the image. KubeRay checks by it that Ray has token authentication.
  rayVersion: 2.61.0

storage:
  # s3://BUCKET or s3://BUCKET/PREFIX, which holds uploads, runs and deployed models.
  root: ""
  # The URL at which the pods reach MinIO or another compatible store. Leave it empty for AWS.
  endpoint: ""
  # The bucket's region, which the pods get as AWS_DEFAULT_REGION.
  region: ""
  # An existing Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. For a role, leave it empty
  # and annotate the service account.
  credentialsSecret: ""
  # An existing ConfigMap whose key ca.crt has the authority that signed the store's certificate.
  caConfigMap: ""

# The next three lists are added to every pod but a job's submitter. Write them as in a pod's spec.
# Environment variables, such as {name: NCCL_DEBUG, value: INFO}.
env: []
# Volumes, such as {name: scratch, emptyDir: {}}.
volumes: []
# Their mounts, such as {name: scratch, mountPath: /tmp}.
volumeMounts: []

serviceAccount:
  # Annotations of the pods' service account, such as eks.amazonaws.com/role-arn.
  annotations: {}

# What the scripts in jobs/ do on this cluster: the head has it as jobs/job.yaml.
job:
  # Labelled photos in the bucket. By default ROOT/data.
  data: ""
  # The run folder, which the dashboard shows. By default ROOT/run.
  out: ""
  # Film that shows no object, as for --clear: s3:// addresses of videos or folders.
  clear: []
  # Film for the detector to label and learn from, as for --unlabelled, in the same form.
  unlabelled: []
  # smoke, cpu, gpu or paper. By default gpu if the workers have GPUs, else cpu.
  preset: ""
  # A budget of wall-clock time. With 0, training takes the preset's number of steps.
  minutes: 0
  # Settings that replace the preset's, written as in a --config file.
  settings: {}
# A job file in place of the section above: --set-file jobFile=jobs/job.yaml
jobFile: ""

training:
  # Also start a RayJob, on a Ray cluster of its own. A changed job starts a new one.
  enabled: false
  # The script in jobs/: run, train_all_classes, generate, train_detector, compare or sweep.
  script: run
  # How often any RayJob starts again, on a new cluster, after it lost its head or failed.
  retries: 4

# The standing Ray cluster, for `ray job submit`. RayJobs do not need it.
cluster:
  enabled: true

# The head of the standing cluster and of each RayJob. It trains nothing, but holds the driver and
# a controller of about 0.7 GB for each trainer. Trainers that do not fit wait their turn.
head:
  cpu: 2
  memory: 10Gi
  # The ephemeral storage that it requests, for Ray's logs. Empty requests none.
  disk: 2Gi

# The pods that train. Ray's autoscaler starts and stops them.
workers:
  # The least and the most workers of each Ray cluster.
  min: 0
  max: 6
  # The GPUs, cores and memory of each worker.
  gpus: 1
  cpu: 4
  memory: 14Gi
  # The ephemeral storage that each requests, such as 10Gi. The Cluster Autoscaler may not grow an
  # empty node group for such a request, unless the group is tagged with its disk.
  disk: ""
  # A worker that has been idle for this many seconds is stopped.
  idleSeconds: 120
  # The labels of the nodes on which workers may run.
  nodeSelector: {}
  # More tolerations. A worker with a GPU already tolerates nvidia.com/gpu.
  tolerations: []

# The RuntimeClass of pods with a GPU, where NVIDIA's is not the nodes' default. On k3s: nvidia.
gpuRuntimeClass: ""

# Where every pod but the workers runs.
steady:
  # Keep off nodes that EKS, Karpenter, GKE or AKS label as spot.
  avoidSpot: true
  nodeSelector: {}
  tolerations: []

serve:
  # A model's s3:// address. There is no RayService until this or `coalray cluster deploy` names a
  # model. If both have, the one that was named last is served.
  model: ""
  # The number of replicas grows with the load, from `replicas` to `maxReplicas`.
  replicas: 2
  maxReplicas: 4
  # The cores and memory of each replica's pod.
  cpu: 1
  memory: 3Gi
  # 1 gives each replica a GPU. Build the image with --build-arg ONNXRUNTIME=onnxruntime-gpu.
  gpus: 0
  # Where the replicas run. By default steady.nodeSelector.
  nodeSelector: {}
  # The memory of the RayService's head, which runs no replica.
  headMemory: 4Gi
  # The ephemeral storage that the head and each replica request. Empty requests none.
  disk: 1Gi

dashboard:
  # TensorBoard for job.out. It listens on the pod's loopback, for kubectl port-forward.
  enabled: true
  cpu: 250m
  memory: 1Gi

auth:
  # An existing Secret with `auth_token` for Ray and `api_key` for the endpoint. By default the
  # chart makes both, and keeps them across upgrades and after `helm uninstall`. Argo CD and
  # `helm template` need this.
  existingSecret: ""

# A NetworkPolicy that lets only the release's own pods reach each other, apart from those below.
networkPolicy:
  enabled: true
  # The KubeRay operator, which may reach the heads. Narrow it to the operator's namespace.
  operator:
    namespaceSelector: {}
    podSelector:
      matchLabels:
        app.kubernetes.io/component: kuberay-operator
  # Who may reach the endpoint. By default the pods of this namespace.
  clients:
    - podSelector: {}

# RoleBinding subjects who may run `coalray cluster`, such as {kind: Group, name: vision}.
users: []
