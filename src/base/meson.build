sources += files(
  'arena.c',
  'error.c',
  'index.c',
  'suggest.c',
  'text.c',
  'vec.c',
)
