# A control: one hidden layer, with as many parameters as an ANFIS head of this many rules.
kind: mlp
name: mlp
rules: 20
