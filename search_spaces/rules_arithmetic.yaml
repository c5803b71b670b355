question: Does each rule come to serve one of +, - and ×, and how does the error grow over 50 steps?
data: {task: arithmetic}
learner: {family: rules}
train: {steps: 4000, batch_size: 16, keep_best: true}
grid:
  learner.rules: [2, 3, 5]
seeds: 5
