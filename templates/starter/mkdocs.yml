site_name: Layerbook
use_directory_urls: false # so that links work on file:// too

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

markdown_extensions:
  - toc: { permalink: true }

plugins:
  - search:
      separator: '[\s\-_/.:,]+'
  - layerbook:
      traces: traces
      section: .
