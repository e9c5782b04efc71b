mean: null  # of the model's first layer; null takes the training images' own
std: null
limit: null  # keep at most this many images of each split, for a quick trial
classes: null  # all classes, in the order of the model's outputs
allows_flip: true  # whether a mirrored image keeps its label
crop: 0.125  # the largest shift that augmentation may use, as a share of the side
examples: 3
eps:
  Linf: [2/255, 8/255, 16/255]
  L2: [0.25, 0.5, 1.0]
train_eps: 8/255
