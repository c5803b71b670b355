question: At equal size, does linear attention sort as far beyond T as softmax attention does?
data: {task: sort, symbols: 24, train_length: 8}
learner: {mixer: linear_attention.py:LinearAttention, parameters: 20000, heads: 2, positions: alibi}
train: {batch_size: 32, max_steps: 4000}
eval: {length: 16}
grid:
  learner.family: [mixer, transformer, mixer+transformer]
seeds: 3
