question: Does a learner far larger than its teacher still extrapolate?
x-slice: &slice
  teacher.family: [deepset, transformer, ssm, rnn]
  data.train_length: [2, 4]
grid:
  - <<: *slice
    learner.capacity: [24, 80]
  - <<: *slice
    learner.capacity: 24
    learner.blocks: [1, 2]
seeds: 3
