question: Does depth hurt a transformer's extrapolation on unique copy?
data: {task: unique_copy, symbols: 60, train_length: 20}
learner: {family: transformer, positions: learned, capacity: 32, heads: 1}
grid:
  learner.blocks: [1, 2, 3, 4]
seeds: 3
