# A cluster on AWS for Ray's launcher. From a checkout, with AWS credentials set:
#
#   pip install boto3
#   ray up cluster.yaml
#   ray dashboard cluster.yaml    # forwards the head's port 8265, and stays open
#   capacity-study submit capacity_map --address http://127.0.0.1:8265
#   capacity-study fetch capacity_map --address http://127.0.0.1:8265
#   ray down cluster.yaml         # deletes the head's disk: fetch first, or use --storage
#
# docs/cluster.md has the rest.
cluster_name: capacity-study
auth_mode: token
max_workers: 10
upscaling_speed: 10  # All the workers that a study asks for start at once.
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# The images pin Ray and Python, which must be the same on every node.
docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: capacity-study
  pull_before_run: true
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It keeps the records, and trains nothing.
    node_config:
      InstanceType: m7i.xlarge
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}
  cpu_worker:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}  # A lost worker's trials run again.
  gpu_worker:
    labels: {capacity-study: gpu-only}  # Only a study that sets resources.gpus starts or uses one.
    min_workers: 0
    max_workers: 2
    resources: {CPU: 8, GPU: 1}
    docker:
      worker_image: rayproject/ray:2.61.0-py311-gpu
    node_config:
      # torch needs NVIDIA's driver 580 or later, and the image that Ray picks has an older one.
      # Before using GPUs, set ImageId to what this prints for your region:
      #
      #   aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text --name \
      #     /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      #
      # ImageId: ami-...
      InstanceType: g6.2xlarge
      BlockDeviceMappings: *disk
    worker_setup_commands:  # in place of those below, so that torch comes with CUDA
      - pip install -r /tmp/capacity-study/requirements.txt
      - pip install --no-deps /tmp/capacity-study

file_mounts:
  /tmp/capacity-study: .
rsync_exclude: [.git, .venv, results]
rsync_filter: [.gitignore]

setup_commands: []  # The launcher's own would install a nightly Ray.
head_setup_commands:
  - &cpu_torch pip install "$(grep ^torch== /tmp/capacity-study/requirements.txt)"
    --index-url https://download.pytorch.org/whl/cpu
  - &libraries pip install -r /tmp/capacity-study/requirements.txt
  - &package pip install --no-deps /tmp/capacity-study
  - pip install boto3
worker_setup_commands: [*cpu_torch, *libraries, *package]

# Without RAY_worker_niceness=0, trials would give way to every other process on their machine.
head_start_ray_commands:
  - ray stop
  - RAY_worker_niceness=0 ray start --head --port=6379 --object-manager-port=8076 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - RAY_worker_niceness=0 ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
