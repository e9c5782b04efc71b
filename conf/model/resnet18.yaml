kind: resnet18
name: resnet18
