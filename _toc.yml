format: jb-book
root: book/index
parts:
  - caption: The idea
    chapters:
      - file: book/comparing
      - file: book/navigators
      - file: book/minibatch
      - file: book/from_nothing
      - file: book/playground
      - file: book/relatives
      - file: book/exercises
  - caption: Toy studies
    chapters:
      - file: toy_experiments/normal_normal
      - file: toy_experiments/fit_2d
      - file: toy_experiments/mixture_1d
      - file: toy_experiments/rare_mode
      - file: toy_experiments/feature_spaces
      - file: toy_experiments/stability
      - file: toy_experiments/batch_size
      - file: toy_experiments/limits
      - file: toy_experiments/debiased
  - caption: Measuring generators
    chapters:
      - file: book/precision_recall
      - file: image_experiments/pr_modes
      - file: image_experiments/pr_generators
  - caption: Images
    chapters:
      - file: image_experiments/mnist
      - file: image_experiments/stacked_mnist
      - file: image_experiments/natural_images
      - file: image_experiments/encoders
      - file: image_experiments/debiased_images
      - file: image_experiments/high_resolution
  - caption: Use it yourself
    chapters:
      - file: book/install
      - file: book/running
      - file: book/own_loop
      - file: book/training_images
      - file: book/evaluating
      - file: book/cluster
      - file: book/performance
      - file: book/extending
  - caption: Reference
    chapters:
      - file: book/terms
      - file: book/gallery
      - file: book/scoreboard
      - file: book/methods
      - file: book/api
      - file: book/bibliography
