# `make docs` builds the manual into site/. Any broken link or reference fails the build.
site_name: smtom
strict: true
theme:
  name: material
  font: false  # The site asks nothing of the network.
  palette: {primary: white}
  features: [content.code.copy, navigation.sections]
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: /source/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - attr_list
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences
extra_css: [site.css]
extra_javascript: [site.js]
extra:
  # hooks.py writes this. By its name, the offline plugin adds no script from the network.
  polyfills: [assets/no-iframe-worker.js]
plugins: [search, offline]

nav:
  - Overview: index.md
  - Tutorials:
      - tutorials/one-agent.md
      - tutorials/grid.md
      - tutorials/own-task.md
      - tutorials/own-assumption.md
      - tutorials/visits.md
      - tutorials/gps-traces.md
  - How to:
      - worlds.md
      - traces.md
      - visits.md
      - gaps.md
      - fit.md
      - scores.md
      - networks.md
      - compare.md
      - watch.md
      - whatif.md
      - population.md
      - reports.md
      - draws.md
      - reproduce.md
      - cluster.md
  - Explanations:
      - model.md
      - tasks.md
      - people.md
      - logit.md
      - fit-method.md
      - network-design.md
      - mathematics.md
      - results.md
      - real-data.md
      - experiments.md
      - performance.md
  - Reference:
      - world-files.md
      - logs.md
      - trace-files.md
      - observers.md
      - metrics.md
      - assumptions.md
      - studies.md
      - python.md
      - reference.md
      - glossary.md
      - contributing.md
