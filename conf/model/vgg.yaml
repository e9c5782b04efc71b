kind: vgg
name: vgg
