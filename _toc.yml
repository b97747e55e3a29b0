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
      - file: image_experiments/mnist
  - caption: Use it yourself
    chapters:
      - file: book/install
      - file: book/running
      - file: book/own_loop
      - file: book/performance
  - caption: Reference
    chapters:
      - file: book/presets
      - file: book/results
      - file: book/api
      - file: book/bibliography
