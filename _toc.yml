format: jb-book
root: book/index
parts:
  - caption: The idea
    chapters:
      - file: book/comparing
      - file: book/navigators
      - file: book/minibatch
  - caption: Experiments
    chapters:
      - file: toy_experiments/normal_normal
      - file: toy_experiments/fit_2d
      - file: toy_experiments/mixture_1d
      - file: toy_experiments/rare_mode
      - file: toy_experiments/feature_spaces
      - file: toy_experiments/stability
      - file: toy_experiments/batch_size
      - file: toy_experiments/limits
      - file: image_experiments/mnist
      - file: book/scoreboard
  - caption: Use it yourself
    chapters:
      - file: book/install
      - file: book/running
      - file: book/own_loop
      - file: book/performance
  - caption: Reference
    chapters:
      - file: book/methods
      - file: book/presets
      - file: book/results
      - file: book/api
      - file: book/bibliography
