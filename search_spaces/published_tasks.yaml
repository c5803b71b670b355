question: Do transformers at Huang et al.'s sizes extrapolate from T = 50 as theirs did? It takes hours.
data: {train_length: 50}
learner: {family: transformer, init: gpt2, positions: learned, blocks: 1, heads: 1, capacity: 64}
train: {max_steps: 30000, decayed: all}  # as many steps as theirs
grid:
  - data.task: binary_majority
    learner: {capacity: 16, positions: [none, learned]}
  - data.task: majority
    learner.positions: none
  - data.task: sort
    learner.heads: 2
  - data.task: unique_copy
    learner.blocks: [1, 2, 4]
  - data.task: unique_copy
    learner: {blocks: 2, positions: none}
  - data: {task: copy, symbols: 2}
    learner: {blocks: 2, heads: 4}
seeds: 3
