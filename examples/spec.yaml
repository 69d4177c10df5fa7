# codes tune --spec examples/spec.yaml
dataset: demo
name: small-and-fast
architectures: [relaxation, FCNN]
budget: 10m

data:
  relative_floor: 1e-15   # densities below this share of the total count as equal
  weights: {Tgas: 5, e-: 3, H2: 3}

spaces:
  all:
    weight_decay: {low: 1e-5, high: 1e-1, log: true}   # a range
    activation: [silu, gelu]                           # choices
  relaxation:
    stages: 2                                          # a fixed value
    hidden_width: {high: 64}                           # one end of the default range
