sources += files(
  'memo.c',
  'memo_cache.c',
  'memo_file.c',
)

subdir('select')
