defaults:
  - base/images@_here_
  - _self_

name: custom
path: ???  # a folder of class folders, an .npz or a .csv
size: null  # resize to this side, or [height, width]; null keeps the size if all images share one
file_column: null  # columns of a CSV; null finds them by name
label_column: null
group_column: null  # images with the same value, such as a patient, stay in one split
split_column: null
train_split: null  # your names of the splits (folders, arrays or values in a CSV), or . for all images;
val_split: null  # null finds them by name
test_split: null
split_folders: true  # false takes the top folders for classes, whatever they hold
channels: null  # 1 or 3; null follows the images and the model
white: null  # the value of white in images of more than 8 bits; null infers it
allows_flip: false
examples: 0  # reports get passed around, so they hold none of your images unless you ask
eps:
  Linf: [2/255, 4/255, 8/255]
