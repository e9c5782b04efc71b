# The standard suite, as pyautoattack runs it.
autoattack:
  kind: autoattack
