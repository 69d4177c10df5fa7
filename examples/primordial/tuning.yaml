# Few trials, so that most of the ten minutes goes to the longer training of the chosen one.
architectures: relaxation
budget: 10m
trials: 10
trial_time: 24s
spaces:
  relaxation: {hidden_width: {low: 64, high: 128}, hidden_layers: 2, stages: [2, 3]}
