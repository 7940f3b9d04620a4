sources += files(
  'file.c',
  'foreign.c',
)

# The loader links only with the text reader and the expression parser.
if import('fs').exists('text/read.c')
  sources += files('load.c')
  subdir('onnx')
  subdir('text')
else
  sources += files('onnx/wire.c')
endif
subdir('text')
