question: Which recurrences can multiply in a group, and do they need negative eigenvalues?
data: {task: group_product, train_length: 16}
learner: {capacity: 32, blocks: 1}
train: {batch_size: 32, max_steps: 8000}
eval: {length: 64}
x-groups: &groups
  data.group: [Z2, S3, A5]
grid:
  - <<: *groups
    # Each head is a further chance to find the group.
    learner: {family: deltanet, heads: 8, householder: [1, 2], eigenvalues: [signed, positive]}
  - <<: *groups
    learner: {family: mamba, eigenvalues: [signed, positive]}
  - <<: *groups
    learner.family: gru
seeds: 3
