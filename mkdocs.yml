site_name: kseq
site_description: Train a sequence model with Keras; ship it as one .tflite file.
site_dir: build/site
use_directory_urls: false # So that the site can be read from the disk.
exclude_docs: |
  site/*.py
  __pycache__/
hooks: [docs/site/hooks.py]
watch: [README.md, CHANGELOG.md, examples, export, kseq]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: indigo }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo }
extra_css: [site/style.css]

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            extensions: [docs/site/docstrings.py]
            docstring_style: null
            members: false
            show_bases: false
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_source: false

validation:
  nav: { omitted_files: warn }
  links: { absolute_links: warn, anchors: warn, unrecognized_links: warn }

nav:
  - Home: index.md
  - Jobs:
      - chat.md
      - translation.md
      - forecasting.md
      - without-training.md
      - chronos.md
      - speech.md
      - sound.md
      - live.md
      - enrolment.md
      - whisper.md
      - labels.md
      - entities.md
      - vectors.md
      - language.md
      - replies.md
      - parsing.md
      - captions.md
  - Train:
      - training.md
      - scale.md
      - pretrained.md
      - distillation.md
      - extending.md
      - own-task.md
  - Decode:
      - search.md
      - Paragraphs and markup: app-text.md
      - length-bias.md
      - Glossaries and corrections: control.md
  - Ship:
      - export.md
      - Accelerators: accelerators.md
      - Microcontrollers: micro.md
      - privacy.md
      - Devices: export/index.md
      - Web: export/web/index.md
      - Android: export/android/index.md
      - iOS: export/ios/index.md
      - File format: export/FORMAT.md
  - Look up:
      - commands.md
      - tables.md
      - topics.md
      - lecture.md
      - limits.md
      - results.md
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
  - API reference: [] # The hook adds a page for each package.
