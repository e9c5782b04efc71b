# @package _global_
# One SLURM job per model. One that is pre-empted or runs out of time is requeued, and resumes from its last epoch.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    gpus_per_node: 1
    cpus_per_task: 2
    mem_gb: 12
    timeout_min: 120
    max_num_timeout: 20
    additional_parameters:
      requeue: true
