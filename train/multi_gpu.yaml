# accelerate launch --config_file train/multi_gpu.yaml --num_processes GPUS -m train.night ...
# Flags override this file. docs/training.md has those for several machines.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: bf16
gpu_ids: all
num_processes: 2
num_machines: 1
machine_rank: 0
rdzv_backend: static
same_network: true
use_cpu: false
