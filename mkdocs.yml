site_name: Layerbook
site_description: Where each model's time goes, what to fix first, and what changed
use_directory_urls: false # so that links work on file:// too
validation:
  anchors: warn # so that a link to a heading that is gone fails a strict build

theme:
  name: material
  font: false # web fonts would be an outside request
  icon:
    logo: material/layers-triple
  features: [navigation.sections, navigation.top, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: black
      accent: blue
      toggle: { icon: material/weather-night, name: Switch to dark }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
      accent: blue
      toggle: { icon: material/weather-sunny, name: Switch to light }

plugins:
  - search:
      separator: '[\s\-_/.:,]+'
  - layerbook:
      section: .

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets: { base_path: !relative $config_dir, check_paths: true }
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - index.md
  - Manual:
      - manual/examples.md
      - manual/get-started.md
      - manual/record.md
      - manual/describe.md
      - manual/read.md
      - manual/fixes.md
      - manual/predict.md
      - manual/cost-model.md
      - manual/language-models.md
      - manual/jobs.md
      - manual/compare.md
      - manual/python.md
      - manual/sql.md
      - manual/publish.md
      - manual/reference.md
      - manual/performance.md
      - manual/architecture.md
