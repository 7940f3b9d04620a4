sources += files(
  'arena.c',
  'error.c',
  'file.c',
  'index.c',
  'outlet.c',
  'quote.c',
  'suggest.c',
  'lists.c',
  'text.c',
  'vec.c',
)
