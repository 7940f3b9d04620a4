sources += files(
  'cache.c',
  'compile.c',
  'emit/kernel.c',
  'emit/print.c',
  'emit/statements.c',
  'library.c',
  'schedule/arrange.c',
  'schedule/nests.c',
  'schedule/prefetch.c',
  'schedule/products.c',
  'schedule/search.c',
  'schedule/sweep.c',
)
