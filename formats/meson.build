sources += files(
  'foreign.c',
  'load.c',
)

subdir('onnx')
subdir('text')
