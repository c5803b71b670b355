question: How long a T do an SSM and a GRU need to learn a moving average?
data: {task: moving_average.py:label, dim: 2}
train: {steps: 1000, batch_size: 64}
grid:
  learner.family: [ssm, gru.py:GRU]
  data.train_length: [2, 4, 8]
seeds: 3
