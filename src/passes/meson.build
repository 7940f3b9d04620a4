sources += files(
  'annotate.c',
)
