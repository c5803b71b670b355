question: Does the two-block unique-copy row of published_tasks extrapolate further under AdamW?
data: {task: unique_copy, train_length: 50}
learner: {family: transformer, blocks: 2, heads: 1, capacity: 64, positions: learned}
train: {recipe: published}
seeds: 2
