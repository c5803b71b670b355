question: Does a learner far larger than its teacher still extrapolate?
teacher: {state_dim: 8, width: 8}
data: {dim: 8}
train: {recipe: exact}
x-slice: &slice
  teacher.family: [deepset, transformer, ssm, rnn]
  data.train_length: [2, 4]
grid:
  - <<: *slice
    learner.capacity: [9, 32]
  - <<: *slice
    learner.capacity: 9
    learner.blocks: [1, 2]
seeds: 3
