sources += files(
  'memo.c',
)
