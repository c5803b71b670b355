question: At equal size, does a hybrid of attention and recurrence extrapolate where its parents do not?
# A swap is a reflection, which a recurrence with positive eigenvalues cannot make.
learner: {parameters: 30000, blocks: 2, heads: 2, positions: alibi, eigenvalues: signed}
train: {batch_size: 32, max_steps: 12000}
eval: {sequences: 256}
x-families: &families
  learner.family: [transformer, mamba, deltanet, gru,
                   mamba+transformer, deltanet+transformer, gru+transformer]
grid:
  - {<<: *families, data: {task: recall, pairs: 4, train_length: 24}, eval.length: 48}
  - {<<: *families, data: {task: group_product, group: S3, train_length: 16}, eval.length: 32}
  - {<<: *families, data: {task: swap_lookup, variables: 4, train_length: 8}, eval.length: 16}
seeds: 5
