sources += files(
  'arena.c',
  'error.c',
  'index.c',
  'quote.c',
  'suggest.c',
  'lists.c',
  'text.c',
  'vec.c',
)
