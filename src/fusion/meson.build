sources += files(
  'memo.c',
)

subdir('select')
