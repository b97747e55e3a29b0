# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Presets
#
# A preset supplies every notebook parameter that you leave unset.
#
# | Preset | For | Images |
# |---|---|---|
# | `smoke` | Tests. Too short to learn anything. | embedded |
# | `quick` | This book and the live sliders. The default. | embedded |
# | `cpu` | Recorded runs: minutes on one core. | real |
# | `gpu` | Images on one card: a shorter `paper`. For the toy notebooks it equals `cpu`. | real |
# | `paper` | The published settings. | real |
#
# `smoke`, `quick` and `cpu` are our own recipes, which give up the paper's slow rates and its MLP
# navigator for speed. Every preset but `paper` may be retuned between releases.
#
# ## Where the sources disagree
#
# `paper` follows the appendix, and the authors' code where the appendix is silent, except as shown.
#
# | Matter | The appendix | The authors' code | `paper` uses | Setting |
# |---|---|---|---|---|
# | Batch norm in the navigator | yes | no | no, since it makes each pair's distance depend on the batch | `navigator_batch_norm` |
# | Adam's betas on toy data | 0.5, 0.99 | 0.9, 0.999 | the appendix | `beta1`, `beta2` |
# | Slope of the leaky ReLUs | 0.1 | 0.01 | the appendix | `slope` |
# | Width of the toy encoder's output | 10 | 20 | the appendix | `features` |
# | Output of the 32-pixel encoder | not normalised | unit length | unit length, since ascent is otherwise unbounded | `unit_features` |
# | Width of the 32-pixel ResNet generator | 256 | 128 | the appendix | `width`, which scales both networks |
# | First layer of the 32-pixel DCGAN generator | linear | batch norm and a ReLU follow | the appendix | none |
# | Shortcut in the 32-pixel ResNet generator | not given | enlarging alone | enlarging and a convolution, as in SNGAN | none |
# | Pooling in the 32-pixel ResNet encoder | sum | mean | the appendix | none |
# | Size of MNIST | 50,000 | | the training file's 60,000 | `dataset` |
# | Length of image training | not given | 5,000 epochs, though the rate is under 1% after 460 | as many batches as 500 CIFAR-10 epochs | `steps` |
#
# Our sources give no settings for Fig. 1, so `normal_normal` uses ours in every preset.
# [Methods](methods.py) has the settings of the notebooks that compare methods.
#
# ## Values
#
# `papermill --help-notebook` explains each parameter. In `fit_2d`, `log_variance` starts lower for
# data with finer structure than `8gaussians`. A dash means unset; where a figure varies that
# parameter, `smoke` and `quick` then train only part of its range. In the image comparisons it
# means each [method's](methods.py) own setting.

# %% mystnb={"code_prompt_hide": "Hide each notebook's values", "code_prompt_show": "Show each notebook's values"} tags=["remove-input", "hide-output"]
from ctlib.display import page
from ctlib.runs.results import PRESETS
from ctlib.runs.spec import SETTINGS
from ctlib.study import catalogue


def spaced(value: object) -> object:
    return value.replace(",", ", ") if isinstance(value, str) else value


for notebook in catalogue.book_notebooks():
    study = catalogue.load(notebook).study
    values = {preset: study.form.public(study.resolve(preset=preset)) for preset in PRESETS}
    rows = [
        {"parameter": name, **{preset: spaced(values[preset].get(name)) for preset in PRESETS}}
        for name in dict.fromkeys(name for own in values.values() for name in own)
        if name != "preset" and len({str(own.get(name)) for own in values.values()}) > 1
    ]
    page.table(rows, f"Where the presets of {study.notebook} differ.")

# %% [markdown]
# ## Settings
#
# A run has those of these settings that its data, networks and method read. Any of them can be given to a
# notebook, as in `-p slope 0.2`, and one that none of its runs reads is refused. The defaults are the paper's for toy data.

# %% tags=["remove-input"]
page.table(
    [
        {
            "setting": name,
            "default": None if field.is_required() else str(field.default),
            "meaning": field.description,
        }
        for name, field in SETTINGS.items()
    ]
)
