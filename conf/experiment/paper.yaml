# @package _global_
# The paper's grid with five seeds and the plain head as a control. Any override narrows it.
hydra:
  sweeper:
    params:
      seed: range(0,5)
      dataset: mnist,fashion_mnist,cifar10,cifar100
      model: convnet,vgg,resnet18
      head: fc,anfis,anfis_plain
      protocol: pixel,normalized
