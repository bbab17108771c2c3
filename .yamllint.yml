extends: default
rules:
  document-start: disable
  line-length: {max: 160}
  comments-indentation: disable
