question: What is the shortest T that generalizes, as spare state or an attention window grows?
teacher: {state_dim: 8, width: 8}
data: {dim: 8}
train: {recipe: exact}
grid:
  - teacher.family: ssm
    learner.capacity: [9, 16]
  - teacher: {family: transformer, positions: relative, window: [4, 8]}
search:
  mode: frontier
  data.train_length: {low: 1, high: 9}
seeds: 3
