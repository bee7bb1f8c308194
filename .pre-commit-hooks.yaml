- id: paddle-fit-lock-check
  name: paddle-fit lock --check
  description: Fail if a lock no longer matches the project or fits its targets. Needs no GPU.
  entry: paddle-fit lock --check
  language: python
  pass_filenames: false
  files: (^|/)(pyproject\.toml|uv\.toml|pylock.*\.toml|environment\.ya?ml|\.python-version|.*\.lock|(requirements|constraints).*\.(txt|in))$|^machines/
