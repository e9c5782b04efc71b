# @package _global_
# The study in results/reference, the most telling runs first.
results_dir: results/reference

eval:
  images: 500
  curve_images: 200

hydra:
  sweeper:
    params:
      protocol: pixel,normalized
      variants: |
        seed=0,1,2 dataset=cifar10 model=convnet,resnet18,vgg head=fc,anfis
        seed=0 dataset=mnist,fashion_mnist,cifar100 model=resnet18,vgg,convnet head=fc,anfis
        seed=0 dataset=mnist train=adversarial head=fc,anfis
        seed=0,1,2 dataset=mnist head=fc,anfis,anfis_plain
        seed=0,1,2 dataset=mnist head=anfis head.variance_floor=0
        seed=range(0,5) dataset=cifar10,cifar100,mnist,fashion_mnist head=fc,anfis,mlp
