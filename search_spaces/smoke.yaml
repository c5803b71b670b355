question: Does everything work? Tiny learners of every family, in seconds.
teacher: {state_dim: 4, width: 4}
data: {dim: 4, train_length: 4}
train: {steps: 400, batch_size: 32, lr: 0.02}
eval: {length: 20, sequences: 256}
grid:
  teacher.family: [deepset, transformer, ssm, rnn]
  learner.capacity: [2, 8]
seeds: 1
