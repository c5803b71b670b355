question: How many pairs can each family recall, for the size of its state?
data: {task: recall, train_length: 32}
learner: {width: 32}
train: {max_steps: 8000}
eval: {length: 64}
x-sizes: &sizes
  learner.state_dim: [8, 32]
  data.pairs: [4, 8]
grid:
  - <<: *sizes
    learner: {family: transformer, positions: learned, heads: 1, blocks: [1, 2]}
  # A short convolution, or a recurrence, already joins each key to its value in one block.
  - <<: *sizes
    learner: {family: [mamba, deltanet, gru], heads: 1, blocks: 1}
seeds: 3
