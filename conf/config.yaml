defaults:
  - _self_
  - model: convnet
  - head: anfis
  - dataset: mnist
  - train: standard
  - attack: paper
  - launcher: null
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

protocol: pixel  # or normalized: the paper's numbers, which are no robustness measurement
norm: Linf  # or L2
eps: ${dataset.eps.${norm}}
seed: 0
weights: null  # a model trained elsewhere, attacked without training
weights_key: null  # where they are in that file, such as state_dict.model; null finds them

eval:
  images: null  # how many test images are attacked; null is all
  curve_images: null  # how many of them get a breaking radius; null is a fifth, at most 200
  escalate: true  # end with the strong search; without it, worst is partial
  examples: ${dataset.examples}  # adversarial images kept for the report
  export: false  # also save every adversarial example

explain:
  image: null  # the test image shown in detail; null picks one
  images: 200  # how many test images are attacked

report:
  compare: null  # the setting whose values are compared; null is the only one that varies, or else head
  baseline: null  # the value that the others are compared with; null is fc, standard, convnet, or else the smallest
  dir: null  # null is report/ in results_dir

device: auto
data_dir: data
results_dir: results/local

hydra:
  output_subdir: null
  job:
    name: adv_anfis
    chdir: false
  sweep:
    dir: ${results_dir}/sweeps
    subdir: .
