question: What is the shortest T that generalizes, as spare state or an attention window grows?
grid:
  - teacher.family: ssm
    learner.capacity: [24, 48]
  - teacher: {family: transformer, positions: relative, window: [4, 8]}
    learner.width: 24
search:
  mode: frontier
  data.train_length: {low: 1, high: 9}
seeds: 3
