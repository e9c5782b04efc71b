kind: timm
name: ???  # any timm model, such as resnet18.a1_in1k
pretrained: true
frozen: false  # true trains the head alone, on features that are computed once
