kind: anfis
name: anfis
rules: 20
membership: gaussian  # gaussian, bell or laplacian
t_norm: product  # product, mean (of log memberships) or minimum
order: 1  # of the consequents: 1 is linear in the features, 0 is constant
init: random  # of the centres: random or kmeans
normalize_premises: true  # batch-normalise the features that the memberships see
variance_floor: 1.0  # keeps that from amplifying features that are nearly always 0; 0 is plain batch norm
centre_spread: 0.1  # standard deviation of random centres
width: null  # starting width; null scales it to the number of features

# Weights of the regularisers
balance: 0.1  # even rule usage
sharpness: 0.05  # few rules for each image
separation: 0.0  # distance between centres
width_floor: 0.0  # widths no narrower than they start
agreement: 0.0  # same firing on clean and adversarial images
