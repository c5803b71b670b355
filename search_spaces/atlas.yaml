question: Which architectures learn each token task from lengths up to 8, and which carry it to 16?
# Alphabets and learners are small, so that all of it fits a laptop.
data: {train_length: 8, symbols: 24, pairs: 2, copied: 3}
learner: {capacity: 32, heads: 2, positions: alibi, channel_state: 8}
train: {batch_size: 32}
eval: {length: 16, sequences: 256}
grid:
  data.task: [copy, unique_copy, reverse, sort, count, majority, binary_majority, final_parity,
              addition, recall, selective_copy, flip_flop, group_product]
  learner.family: [transformer, mamba, deltanet, gru, lstm, rnn, selective, ssm, deepset]
seeds: 3
