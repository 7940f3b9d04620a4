sources += files(
  'file.c',
  'foreign.c',
  'load.c',
)

subdir('onnx')
subdir('text')
