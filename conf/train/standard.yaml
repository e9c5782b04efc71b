name: standard
epochs: 10
batch_size: 128
optimizer: adamw  # or sgd, with Nesterov momentum
learning_rate: 0.003
weight_decay: 0.05
schedule: cosine  # or one_cycle
crop: 0.0  # largest random shift, as a share of the image's side
flip: false
loss: clean  # clean, adversarial, trades, or {_target_: your.function}
adversary: null
validation_fraction: 0.1
mixed_precision: true  # faster, less exact convolutions: bfloat16, where the device has it
