sources += files(
  'samples.c',
)
