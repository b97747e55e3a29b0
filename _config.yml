title: Conditional transport
author: The ctlib contributors
copyright: "2026"
only_build_toc_files: true
bibtex_bibfiles: [book/references.bib]

execute:
  execute_notebooks: cache
  timeout: 1800
  stderr_output: error

latex:
  use_jupyterbook_latex: false  # it would turn numfig back on

parse:
  myst_enable_extensions: [colon_fence, dollarmath]

sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon]
  local_extensions:
    ctbook: book/_ext
    playground: book/_ext
    search: book/_ext
  config:
    # The .ipynb twins stay out, and so does .venv.
    include_patterns: [book/*.md, book/*.py, "*_experiments/*.py"]
    nb_custom_formats:
      .py: ctbook.read
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_execution_show_tb: true
    nb_execution_raise_on_error: true
    # Nothing is fetched from the network.
    nb_ipywidgets_js: {}
    mathjax_path: mathjax/tex-svg-full.js
    html_static_path: [book/_static]
    html_css_files: [book.css, diagram.css, enlarge.css]
    html_js_files:
      - [sliders.js, {defer: defer}]
      - [enlarge.js, {defer: defer}]
      - [contents.js, {defer: defer}]
    html_context: {default_mode: auto}
    html_theme_options:
      navbar_persistent: []
      use_download_button: true
      home_page_in_toc: true
    myst_heading_anchors: 3
    numfig: false  # a figure's number always means the paper's
    autodoc_member_order: bysource
    autodoc_typehints: none
    bibtex_reference_style: author_year
    bibtex_default_style: plain
