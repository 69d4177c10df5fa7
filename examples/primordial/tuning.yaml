# Few trials, so that most of the ten minutes goes to the longer training of the chosen one.
architectures: relaxation
budget: 10m
trials: 6
trial_time: 27s
warm_start: false
spaces:
  relaxation:
    hidden_width: {low: 96, high: 112}
    hidden_layers: 2
    stages: 3
    # So much data needs little regularising, and a long run a gentler rate.
    learning_rate: {low: 4e-3, high: 8e-3}
    weight_decay: 0.005
    input_sparsity: 0
    driver_weight: 0.05
    small_step_share: 0.15
    interior_share: 0.3
    zero_share: 0.06
