defaults:
  - base/images@_here_
  - _self_

name: custom
path: ???  # a folder of class folders, an .npz or a .csv
size: null  # resize to this side, or [height, width]; null keeps the size if all images share one
file_column: null  # columns of a CSV; null finds them by name
label_column: null
group_column: null  # images with the same value, such as a patient, stay in one split
allows_flip: false
examples: 0  # reports get passed around, so they hold none of your images unless you ask
eps:
  Linf: [2/255, 4/255, 8/255]
