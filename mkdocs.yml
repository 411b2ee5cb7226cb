site_name: skensemble
site_description: Fast decision trees and ensembles with scikit-learn's API

nav:
  - Start: [index.md, tutorial.md, teaching.md]
  - Switching: [differences.md, from-lightgbm.md, interop.md]
  - Data: [data-frames.md, categories.md]
  - Models: [choosing.md, auto.md, tuning.md, forests.md, boosting.md, stacking.md, uncertainty.md]
  - Understanding: [explaining.md, drawing-trees.md]
  - Production: [saving.md, serving.md, scaling.md, progress.md]
  - Reference: [api.md, benchmarks.md, papers.md, architecture.md]

theme:
  name: readthedocs

markdown_extensions:
  - admonition
  - pymdownx.highlight:
      use_pygments: false
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warnings: false
            filters: ["!^_", "!^set_.*_request$", "!^get_metadata_routing$"]
            inherited_members: true
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
