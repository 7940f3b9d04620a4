sources += files(
  'arena.c',
  'error.c',
  'index.c',
  'text.c',
  'vec.c',
)
