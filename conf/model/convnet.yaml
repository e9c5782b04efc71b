kind: convnet
name: convnet
dropout: 0.3
