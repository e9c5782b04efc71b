kind: resnet18
name: resnet18
stem: standard  # torchvision's; or small: a 3×3 convolution and no first pooling, 6 times slower
