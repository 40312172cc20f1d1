# `make docs` builds this into build/site. Nothing is fetched, by the build or by the pages.
site_name: hepnn
site_description: Neural networks for particle physics
site_dir: build/site
use_directory_urls: false   # so that the pages also open from a disk
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Home: index.md
  - Tutorials:
      - From a file to scores: tutorial.md
      - From scores to a result: four_leptons.md
  - Task guides:
      - Your experiment's files: experiments.md
      - Classification: classification.md
      - Regression: regression.md
      - Finding the parents: assignment.md
      - Anomaly search: anomalies.md
      - Jet tagging: jet_tagging.md
      - Datasets, years and corrections: bookkeeping.md
      - Data against simulation: data_and_simulation.md
      - Systematics and templates: systematics.md
      - The fitted result: fit.md
      - sWeights and reweighting: flavour.md
      - Fine-tuning: fine_tuning.md
      - Scans: scans.md
      - From Python: python.md
      - Your own code: extending.md
      - Large data and batch systems: scale.md
      - Remote files: remote.md
      - From C++: cpp.md
      - Inside other programs: deployment.md
      - From TMVA and weaver: migrating.md
  - How it works:
      - Networks: networks.md
      - Training: training.md
      - Physics rules: physics.md
      - Checks: checks.md
      - Development: development.md
  - Reference:
      - Workflow: workflow.md
      - Expressions: expressions.md
      - Files and generators: inputs.md
      - Runs and commands: runs.md
      - API: api.md
      - Glossary: glossary.md
  - Studies:
      - Performance: performance.md
      - How big must a network be?: size_study.md
      - HIGGS, SUSY and HiggsML: lecture.md

theme:
  name: material
  font: false
  palette: {primary: blue grey, accent: blue}
  features: [navigation.sections, navigation.footer, content.code.copy]
extra_css: [style.css]

markdown_extensions:
  - footnotes
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

hooks: [docs/hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_section_style: list
            extensions: [docs/hooks.py]
            heading_level: 3
            members_order: __all__
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_attribute_values: false
            show_labels: false
            show_root_toc_entry: false
            show_source: false
            show_symbol_type_heading: true
            filters: ["!^_"]

validation:
  omitted_files: warn
  unrecognized_links: warn
  absolute_links: warn
  anchors: warn
