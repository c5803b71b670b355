question: Which position schemes let a transformer copy strings longer than those it trained on?
data: {task: copy}
learner: {family: transformer}
train: {batch_size: 32, max_steps: 8000}
eval: {length: 32}
grid:
  learner.positions: [none, learned, rotary, alibi, hard_alibi, randomized]
  learner.capacity: [16, 32]
  data.train_length: [6, 12]
seeds: 3
