site_name: fairjax
site_description: Train fair text classifiers in JAX, and compare debiasing methods.
site_dir: build/site
use_directory_urls: false # so that the pages open from disk
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/generate.py]
watch: [fairjax, README.md, CHANGELOG.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

# docs/generate.py writes reference/, readme.md and changelog.md.
nav:
  - Home: index.md
  - Tutorials:
      - tutorial.md
      - tutorial-objective.md
  - How to:
      - usage.md
      - inputs.md
      - encoders.md
      - finetuning.md
      - serving.md
      - audit.md
      - repair.md
      - sklearn.md
      - extending.md
      - hooks.md
      - functions.md
  - Methods:
      - methods.md
      - balancing.md
      - dmix.md
  - Evaluation:
      - report.md
      - metrics.md
      - uncertainty.md
  - Replications:
      - replications/corpora.md
      - replications/balancing.md
      - replications/dmix.md
      - replications/authors-rules.md
      - replications/defaults.md
  - Reference:
      - reference/cli.md
      - reference/fairjax.md
  - Project:
      - Overview: readme.md
      - limits.md
      - speed.md
      - architecture.md
      - changelog.md
