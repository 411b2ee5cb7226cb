site_name: skensemble
site_description: Fast decision trees and ensembles with scikit-learn's API

# There is no `nav`: every page under docs/ appears by its title.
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
