sources += files(
  'arena.c',
  'error.c',
  'index.c',
  'quote.c',
  'suggest.c',
  'text.c',
  'vec.c',
)
