sources += files(
  'arena.c',
  'error.c',
  'file.c',
  'index.c',
  'json.c',
  'lists.c',
  'names.c',
  'outlet.c',
  'quote.c',
  'suggest.c',
  'text.c',
  'vec.c',
)
